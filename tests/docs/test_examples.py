"""Every Python and shell block of the manual runs: a page at a time, in an empty folder."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
SET_UP = re.compile(r"^(make|pip|git) .*$", re.MULTILINE)
SHELL = ("sh", "bash", "shell")
NOT_CODE = ("text", "toml", "json", "csv")


def blocks(text):
    """Each fenced block's line number, language and code."""
    for match in FENCE.finditer(text):
        yield text.count("\n", 0, match.start()) + 1, match[2], textwrap.dedent(match[3])


def run(page):
    names = {"__name__": "__main__"}
    for line, language, code in blocks(page.read_text(encoding="utf-8")):
        where = f"{page.name}:{line}"
        if language == "python":
            # The padding makes a traceback show the page's own lines.
            exec(compile("\n" * line + code, str(page), "exec"), names)
        elif language in SHELL:
            command = ["bash", "-euo", "pipefail", "-c", SET_UP.sub("", code)]
            done = subprocess.run(command, capture_output=True, text=True, timeout=600)
            assert done.returncode == 0, f"{where}\n{done.stderr}"
        else:
            assert language in NOT_CODE, f"{where}: label the block python, sh or text"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.filterwarnings("error::pmprog.errors.ConvergenceWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page):
    run(page)


@pytest.mark.parametrize(
    ("block", "error"),
    [
        ("```python\n1 / 0\n```", ZeroDivisionError),
        ("```sh\nmake demo\nfalse\ntrue\n```", AssertionError),
        ("```\nunlabelled\n```", AssertionError),
    ],
)
def test_a_broken_example_fails(tmp_path, block, error):
    (page := tmp_path / "page.md").write_text(block)
    with pytest.raises(error):
        run(page)
