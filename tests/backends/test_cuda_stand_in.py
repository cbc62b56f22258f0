from pathlib import Path

import pytest
import torch


@pytest.mark.skipif(torch.cuda.is_available(), reason="the stand-in needs a torch with no GPU")
def test_the_cuda_tests_pass_on_a_stand_in_device(python):
    code = "import sys, pytest; sys.path.insert(0, sys.argv[1]); import cuda_stand_in; pytest.main(sys.argv[2:])"
    folder = Path(__file__).parent
    said = python(code, folder, folder / "test_cuda.py", "-q", "-p", "no:cacheprovider", "--basetemp", "inner").stdout
    assert [word for word in said.splitlines()[-1].split() if word.strip(",").endswith("ed")] == ["passed"], said
