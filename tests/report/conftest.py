import html
import re

import matplotlib
import pytest

import pmprog
from tests.report import fits

matplotlib.use("agg")


@pytest.fixture(scope="session")
def plain():
    """The example cohort, whose truth has two sources."""
    return fits.quick(pmprog.LogisticModel(classic=True), pmprog.example_cohort(150))


@pytest.fixture(scope="session")
def awkward():
    return fits.with_subtypes(fits.quick(*fits.awkward()))


@pytest.fixture
def page(tmp_path):
    """Call a writer, and return the words that a reader sees."""

    def words(write, *arguments, **options):
        write(*arguments, tmp_path / "page.html", **options)
        body = (tmp_path / "page.html").read_text("utf-8").partition("<body>")[2]
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())

    return words
