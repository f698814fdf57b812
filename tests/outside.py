"""Access to the data sets that are kept outside the project."""

import os
from pathlib import Path

import pytest

ROOT = Path(os.environ.get("PMPROG_DATA", Path(__file__).parents[2] / "shared" / "data"))


def outside(name):
    """The path of an outside file. Without it a test is skipped, or fails under CI."""
    path = ROOT / name
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not under {ROOT}")
    return path
