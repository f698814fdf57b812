"""The manual is complete, and the notebooks are fit to publish."""

import json
import re
from pathlib import Path

import pytest

import pmprog

ROOT = Path(__file__).parents[2]


def test_the_readme_links_every_page_and_nothing_missing():
    links = set(re.findall(r"\]\((?!http|#)([^)#]+)", (ROOT / "README.md").read_text("utf-8")))
    assert {f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md")} <= links
    assert [link for link in links if not (ROOT / link).exists()] == []


def test_the_reference_has_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert set(pmprog.__all__) <= set(re.findall(r"^::: .*\.(\w+)$", page, re.MULTILINE))


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda p: p.stem)
def test_a_notebook_is_saved_after_one_clean_run(path):
    cells = [c for c in json.loads(path.read_text("utf-8"))["cells"] if c["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    for output in (output for cell in cells for output in cell["outputs"]):
        assert output["output_type"] != "error"
        assert output.get("name") != "stderr"
        assert "site-packages" not in json.dumps(output)
