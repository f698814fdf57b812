"""Every timing: `python -m tests.benchmarks [part ...]`, on a machine that is otherwise idle."""

import compileall
import sys
from importlib import import_module

import pmprog

PARTS = (
    "beside_leaspy",
    "beside_release",
    "features",
    "scale",
    "cluster",
    "classifier",
    "reading",
    "extending",
    "hard_features",
    "checks",
)

compileall.compile_dir(pmprog.__path__[0], quiet=1)  # as pip does when it installs
for part in sys.argv[1:] or PARTS:
    print(f"\n== {part}", flush=True)
    import_module(f"tests.benchmarks.{part}").main()
