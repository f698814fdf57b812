"""`pmprog check` on a simulated export with 2,000 unused columns, beside `pandas.read_csv`."""

import tempfile
from pathlib import Path
from statistics import median

import numpy as np

from tests.benchmarks.timing import process, show

ROWS, UNUSED, VISITS = 17_000, 2_000, 5


def write_export(path):
    """About 236 MB, a row at a time, so that the measured processes inherit no large peak."""
    rng = np.random.default_rng(0)
    cells = [f"{x:.3f}" for x in rng.uniform(5, 100, 50_000)]
    with path.open("w", encoding="utf-8-sig") as file:
        print("ID", "TIME", "MMSE", *(f"item{k}" for k in range(UNUSED)), sep=",", file=file)
        for row in range(ROWS):
            subject, visit = divmod(row, VISITS)
            start = rng.integers(len(cells) - UNUSED)
            own = f"P{subject},{60 + subject % 20 + visit},{30 - visit - rng.integers(8)},"
            print(own + ",".join(cells[start : start + UNUSED]), file=file)


def typical(*arguments):
    """The median seconds and gigabytes of three processes."""
    return map(median, zip(*(process(*arguments) for _ in range(3)), strict=True))


def main():
    with tempfile.TemporaryDirectory() as folder:
        write_export(path := Path(folder) / "export.csv")
        pandas, pandas_memory = typical("-c", f"import pandas; pandas.read_csv({str(path)!r})")
        size = path.stat().st_size / 1e6
        show(f"pandas.read_csv, {size:.0f} MB", pandas, f"{pandas_memory:.2f} GB")
        check, memory = typical("-m", "pmprog", "check", path, "--feature", "MMSE=30:0")
        ratios = f"{check / pandas:.2f} of pandas' time, {memory / pandas_memory:.2f} of its memory"
        show("pmprog check", check, f"{memory:.2f} GB; {ratios}")
        words = ["check", str(path), "--feature", "MSSE=30:0"]
        refusal, _ = typical("-c", f"from pmprog.cli import main; assert main({words}) == 2")
        show("pmprog check, refusing a mistyped feature", refusal)


if __name__ == "__main__":
    main()
