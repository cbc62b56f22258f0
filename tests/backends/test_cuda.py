from pathlib import Path

import pytest
import torch


@pytest.mark.skipif(torch.cuda.is_available(), reason="the stand-in needs a torch with no GPU")
def test_the_cuda_path_on_a_stand_in_device(python):
    code = "import sys; sys.path.insert(0, sys.argv[1]); import cuda_stand_in, on_stand_in_cuda"
    assert "checked 6" in python(code, Path(__file__).parent).stdout
