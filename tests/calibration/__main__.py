"""The slow statistical checks: `python -m tests.calibration [--dask ADDRESS] [part ...]`."""

import warnings
from argparse import ArgumentParser
from contextlib import ExitStack
from importlib import import_module

import joblib

from pmprog import ConvergenceWarning

PARTS = ("convergence", "ranks", "recovery", "subjects", "choices", "forecasts", "events")
PARTS += ("subtypes", "trial", "treatment", "peers", "checks", "risks", "recalibration")
PARTS += ("default_ranks", "departures", "hazards")

parser = ArgumentParser()
parser.add_argument("parts", nargs="*", default=PARTS)
parser.add_argument("--dask", metavar="ADDRESS", help="a scheduler whose workers have this clone")
args = parser.parse_args()
warnings.simplefilter("ignore", ConvergenceWarning)  # each part counts its unconverged fits
with ExitStack() as stack:
    if args.dask:
        stack.enter_context(import_module("distributed").Client(args.dask))
        stack.enter_context(joblib.parallel_config(backend="dask"))
    for part in args.parts:
        print(f"\n== {part}", flush=True)
        import_module(f"tests.calibration.{part}").main()
