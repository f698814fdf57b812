"""Every Python and shell block of the manual runs: a page at a time, in an empty folder.

Each structure of the default model takes many seconds to compile. So only the pages in `AS_WRITTEN`
run the default, and on the others a model is classic unless its example says `classic=False`.
`PMPROG_DOCS_AS_WRITTEN=1 pytest tests/docs` runs every page as a reader would, in some minutes.
"""

import os
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from pmprog.model.preparation import Settings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
AS_WRITTEN = {
    # The first pages. Those that fit share one structure, which compiles once.
    *("README.md", "index.md", "interpreting.md", "forecasting.md", "model.md"),
    # Pages whose examples need the default's terms.
    *("real-cohorts.md", "analysing-trials.md", "treated-cohorts.md"),
}
CLASSIC_COMMAND = shlex.join([sys.executable, str(Path(__file__).with_name("classic.py"))])
FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
SET_UP = re.compile(r"^(make|pip|git) .*$", re.MULTILINE)
SHELL = ("sh", "bash", "shell")
NOT_CODE = ("text", "toml", "json", "csv")


def blocks(text):
    """Each fenced block's line number, language and code."""
    for match in FENCE.finditer(text):
        yield text.count("\n", 0, match.start()) + 1, match[2], textwrap.dedent(match[3])


def run(page, shell_set_up=""):
    names = {"__name__": "__main__"}
    for line, language, code in blocks(page.read_text(encoding="utf-8")):
        where = f"{page.name}:{line}"
        if language == "python":
            # The padding makes a traceback show the page's own lines.
            exec(compile("\n" * line + code, str(page), "exec"), names)
        elif language in SHELL:
            command = ["bash", "-euo", "pipefail", "-c", shell_set_up + SET_UP.sub("", code)]
            done = subprocess.run(command, capture_output=True, text=True, timeout=600)
            assert done.returncode == 0, f"{where}\n{done.stderr}"
        else:
            assert language in NOT_CODE, f"{where}: label the block python, sh or text"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.filterwarnings("error::pmprog.errors.ConvergenceWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, monkeypatch):
    if page.name in AS_WRITTEN or os.environ.get("PMPROG_DOCS_AS_WRITTEN"):
        run(page)
    else:
        monkeypatch.setitem(Settings.__init__.__kwdefaults__, "classic", True)
        run(page, f'pmprog() {{ {CLASSIC_COMMAND} "$@"; }}\n')


def test_the_pages_that_run_as_written_exist():
    assert {page.name for page in PAGES} >= AS_WRITTEN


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
