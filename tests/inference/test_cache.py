"""The cache of compiled code."""

import subprocess
import sys

import pytest

from pmprog.native import cache

FIT = """
import sys, pmprog
model = pmprog.LogisticModel(["FDG"], classic=True)
fit = model.fit(pmprog.example_cohort(30), seed=0, progress=False)
print(fit.population.values["xi_std"].sum(), bool({"pymc", "pytensor"} & set(sys.modules)))
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))


def test_a_warm_fit_imports_no_pytensor_and_a_damaged_cache_is_rebuilt():
    def fit():
        done = subprocess.run([sys.executable, "-c", FIT], capture_output=True, check=True)
        return done.stdout.decode().split()

    answer, imported = fit()
    assert imported == "True" and fit() == [answer, "False"]
    entries = {path: path.read_bytes() for path in cache.folder().iterdir()}
    for i, (path, content) in enumerate(entries.items()):
        middle = len(content) // 2
        flipped = content[:middle] + bytes([content[middle] ^ 4]) + content[middle + 1 :]
        path.write_bytes([b"", flipped, content[:middle]][i % 3])
    assert fit() == [answer, "True"]
    assert {path: path.read_bytes() for path in cache.folder().iterdir()} == entries


def test_another_processor_has_entries_of_its_own(monkeypatch):
    assert cache.cached("code", lambda: b"ours") == cache.cached("code", lambda: b"new") == b"ours"
    (ours,) = cache.folder().iterdir()
    monkeypatch.setattr(cache, "processor", lambda: ("x86_64", "older", "-avx2"))
    assert cache.cached("code", lambda: b"theirs") == b"theirs"
    (theirs,) = set(cache.folder().iterdir()) - {ours}
    theirs.write_bytes(ours.read_bytes())
    assert cache.cached("code", lambda: b"rebuilt") == b"rebuilt"


def test_a_folder_that_cannot_be_written_costs_only_time():
    cache.folder().touch()
    assert cache.cached("code", lambda: b"built") == b"built"
