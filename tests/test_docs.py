"""Each page's blocks, in order, in one folder. Training and tuning get small budgets.

.ci/run runs the README's set-up lines.
"""

import re
import runpy
import shlex
import sys
import uuid
from pathlib import Path
from unittest import mock

import pytest

from dqnlab.config.settings import FIELDS
from dqnlab.storage.run_folder import read_result

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SMALL_RUN = ["--steps", "400", "--eval-episodes", "10", "--screen-episodes", "3"]
SMALL_STUDY = [*SMALL_RUN, "--trials", "2", "--workers", "1", "--finalists", "1", "--final-seeds", "2", "--no-pictures"]


def run_command(line, cli, tune):
    words = shlex.split(line, comments=True)
    if words[0] == "python" and words[1].startswith(("train/", "tune/")):
        budget = SMALL_RUN if words[1].startswith("train/") else SMALL_STUDY
        with mock.patch.object(sys, "argv", [*words[1:], *budget]):
            runpy.run_path(str(ROOT / words[1]), run_name="__main__")
    elif words[0] == "dqnlab-tune":
        if "--storage" in words:  # not on the PostgreSQL server, which another test restarts
            words += ["--storage", "sqlite:///shared.db", "--study", uuid.uuid4().hex]
        budget = [*SMALL_RUN, "--seeds", "2", "--workers", "1"] if "--grid" in words else SMALL_STUDY
        assert (said := tune(*words[1:], *budget)).code == 0, said
    elif words[:2] == ["dqnlab", "play"]:
        assert cli(*words[1:]).refused("no screen")
    elif words[0] == "dqnlab":
        budget = {"train": SMALL_RUN, "resume": ["--steps", "600"]}.get(words[1], []) + ["--seeds", "2"] * (
            "--seeds" in words
        )
        assert (said := cli(*words[1:], *budget)).code == 0, said
    else:
        assert line.startswith("python3 -m venv"), f"no test runs: {line}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, cli, tune, monkeypatch, jobs_in_this_process):
    text = page.read_text(encoding="utf-8")
    monkeypatch.syspath_prepend(Path.cwd())
    for language, name, block in re.findall(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', text, re.M | re.S):
        if name:
            Path(name).write_text(block, encoding="utf-8")
        elif language == "python":
            exec(block, {"__name__": "__main__"})
        elif language != "text":  # which shows a command's output
            assert language == "sh"
            for line in block.replace(" && dqnlab", "\ndqnlab").splitlines():
                run_command(line, cli, tune)


def test_links_lead_to_a_page_and_a_heading():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            headings = (
                re.findall("^#+ (.+)", target.read_text(encoding="utf-8"), re.M) if anchor and target.exists() else []
            )
            anchors = ["", *(re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings)]
            broken += [f"{page.name}: {file}#{anchor}"] * (not target.exists() or anchor not in anchors)
    assert broken == []


def test_the_settings_reference_is_current_and_explains_every_setting():
    generator = runpy.run_path(str(ROOT / "docs/generate_reference.py"))
    text = generator["PAGE"].read_text(encoding="utf-8")
    assert text == generator["page"](), "run python docs/generate_reference.py"
    meanings = dict(re.findall(r"^\| `(\w+)` \| (.+?) \|", text, re.M))
    assert meanings.keys() == FIELDS.keys()
    assert [name for name, meaning in meanings.items() if len(meaning.split()) < 3 or "." not in meaning] == []


def test_the_python_reference_explains_every_field(maze_run):
    rows = re.findall(r"^\| (`.+?) \| \S.{5,} \|$", (ROOT / "docs/python.md").read_text(encoding="utf-8"), re.M)
    explained, stored = set(re.findall(r"`(\w+)", " ".join(rows))), read_result(maze_run.folder)
    assert {*vars(maze_run), *stored, *stored["evaluation"], *stored["history"][0]} - explained == set()
