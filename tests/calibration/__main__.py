"""The slow statistical checks: `python -m tests.calibration [part ...]`."""

import sys
import warnings
from importlib import import_module

from pmprog import ConvergenceWarning

PARTS = ("convergence", "ranks", "recovery", "subjects", "forecasts", "events", "subtypes", "trial")

warnings.simplefilter("ignore", ConvergenceWarning)  # each part counts its unconverged fits
for part in sys.argv[1:] or PARTS:
    print(f"\n== {part}", flush=True)
    import_module(f"tests.calibration.{part}").main()
