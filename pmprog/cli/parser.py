"""The commands' arguments. Nothing heavy is imported here, so that `--help` answers at once.

An option that the user leaves out is None, and the Python API's default then applies.
"""

import re
from argparse import Action, ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pmprog import __version__

CURVES = {
    "logistic": "LogisticModel",
    "linear": "LinearModel",
    "shared_speed": "SharedSpeedLogisticModel",
}


def path(text: str) -> Path:
    return Path(text).expanduser()


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def integers(text: str) -> list[int]:
    return [int(part) for part in text.split(",")]


def _code(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


class _Missing(Action):
    """`-4,999` adds codes for every column, and `MMSE=88,96` for one."""

    def __call__(self, parser: Any, args: Namespace, text: Any, flag: Any = None) -> None:
        name, equals, codes = text.rpartition("=")
        by_column = bool(equals) and name not in ("<", ">")
        found = [_code(part) for part in (codes if by_column else text).split(",")]
        if args.missing is None:
            args.missing = {} if by_column else []
        if isinstance(args.missing, dict) != by_column:
            parser.error("--missing takes codes for all columns, or for each by name, but not both")
        (args.missing.setdefault(name, []) if by_column else args.missing).extend(found)


class _Where(Action):
    """`PDSTATE=OFF` or `PDSTATE=OFF,ON` adds the wanted values of a column."""

    def __call__(self, parser: Any, args: Namespace, text: Any, flag: Any = None) -> None:
        name, equals, values = text.partition("=")
        if not equals:
            parser.error(f"--where takes COLUMN=VALUE, not {text!r}")
        args.where = args.where or {}
        args.where.setdefault(name, []).extend(values.split(","))


def names(text: str) -> list[str]:
    return text.split(",")


def feature(text: str) -> tuple[str, dict[str, Any]]:
    """A column's name and the arguments of its `Feature`."""
    name, equals, scale = text.rpartition("=")
    if not equals:
        return text, {}
    if scale in ("rises", "falls"):
        return name, {"direction": scale}
    if "," in scale and ":" not in scale:
        return name, {"levels": names(scale)}
    try:
        best, worst = map(float, scale.split(":"))
    except ValueError:
        forms = "NAME, NAME=BEST:WORST, NAME=rises, NAME=falls or NAME=LABEL,LABEL,..."
        raise ArgumentTypeError(f"{text!r} is not {forms}") from None
    return name, {"best": best, "worst": worst}


class _Terms(Action):
    """Each use of the flag adds its terms to the formula."""

    def __call__(self, parser: Any, args: Namespace, terms: Any, flag: Any = None) -> None:
        setattr(args, self.dest, " + ".join(filter(None, [getattr(args, self.dest), terms])))


def criterion(text: str) -> tuple[str, Any]:
    """A column's name, and the value or the range that admits a subject."""
    name, equals, wanted = text.rpartition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not NAME=LOW:HIGH or NAME=VALUE")
    if ":" not in wanted:
        return name, _code(wanted)
    return name, tuple(float(end) if end else None for end in wanted.split(":", 1))


def event(text: str) -> dict[str, str | None]:
    if len(columns := text.split(",")) > 3:
        raise ArgumentTypeError(f"{text!r} is not TIME, TIME,OBSERVED or TIME,OBSERVED,LEFT")
    return {"observed": None} | dict(zip(("time", "observed", "left"), columns, strict=False))


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals and value):
        raise ArgumentTypeError(f"{text!r} is not a name, then =, then its value")
    return name, value


def cause_names(text: str) -> list[str] | dict[str, str]:
    return dict(map(assignment, names(text))) if "=" in text else names(text)


def treatment(text: str) -> dict[str, Any]:
    """The arguments of a `Treatment`."""
    column, rest = assignment(text)
    effect, *words = rest.split(",")
    found: dict[str, Any] = {"column": column, "effect": effect}
    for word in words:
        if word not in ("randomised", "hazard") and not word.startswith("control="):
            raise ArgumentTypeError(f"{word!r} is not randomised, hazard or control=LABEL")
        found.update([assignment(word) if "=" in word else (word, True)])
    return found


def _table(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading the file").add_argument
    add("--missing", action=_Missing, metavar="CODES", help="such as -4,999 or MMSE=88,96")
    add("--where", action=_Where, metavar="COLUMN=VALUE", help="keep only those rows")
    add("--decimal", choices=(".", ","), metavar="MARK", help="where 1,234 is ambiguous")
    add("--encoding", help="for text that is not UTF-8, UTF-16 or Windows-1252")
    add("--sheet", help="the name of an Excel sheet")


def _visits(parser: ArgumentParser) -> None:
    parser.add_argument("visits", metavar="VISITS", help="a table with one row a visit")
    add = parser.add_argument_group("subjects and times").add_argument
    add("--id", metavar="COLUMN", help="names the subject (default: ID)")
    add("--time", metavar="COLUMN", help="an age, a time, a date or YEAR,MONTH,DAY (default: TIME)")
    add("--baseline-age", metavar="COLUMN", help="age at entry, added to elapsed time or dates")
    add("--birth-date", metavar="COLUMN", help="a date, a year or YEAR,MONTH: gives ages")
    add("--origin", metavar="COLUMN", help="count time from it, or from first_visit")
    add("--time-unit", choices=("days", "weeks", "months", "years"), help="convert it to years")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y, or excel for day numbers")
    add = parser.add_argument_group("other layouts").add_argument
    add("--tall", type=names, metavar="NAME,VALUE", help="one row a test: these two columns")
    add("--wide", action="store_const", const=True, help="one row a subject: MMSE_1, MMSE_2, ...")
    add("--subjects", metavar="TABLE", help="a second table, with one row a subject")
    _table(parser)


def _features(add: Any, help: str) -> None:
    add("--feature", type=feature, action="append", metavar="NAME[=BEST:WORST]", help=help)


def _terms(add: Any) -> None:
    extras = "entry, correlation, own_slopes, drift, scatter and shape"
    classic = f"Leaspy's model: much faster than the default, which adds {extras}"
    add("--classic", action=BooleanOptionalAction, help=classic)
    add("--without", type=names, action="extend", metavar="TERM,TERM", help="leave some out")


def _model(parser: ArgumentParser, *, several: bool = False) -> None:
    _visits(parser)
    add = parser.add_argument_group("the model").add_argument
    _features(add, "repeat for each; NAME=rises or NAME=falls for no ends; NAME=A,B,C for labels")
    sources = partial(add, "--sources", dest="source_dimension")
    config = partial(add, "--config", type=path, metavar="FILE.toml")
    if several:
        sources(type=integers, action="extend", metavar="S,S", help="the numbers to compare")
        config(action="append", help="repeat for each model to compare")
    else:
        sources(type=int, metavar="S", help="default: one less than the features, up to 4")
        config(help="any option of the reader, the model and the sampler; flags override it")
    add("--curve", choices=CURVES, help="default: logistic")
    add("--covariates", action=_Terms, metavar="FORMULA", help="such as 'male + education'")
    add(
        "--missing-covariates",
        choices=("error", "drop", "model"),
        help="for subjects who lack one or an age; model averages over a covariate",
    )
    add(
        "--covariates-on",
        type=assignment,
        action="append",
        metavar="PLACE=FORMULA",
        help="on timing, speed, pattern or hazard alone",
    )
    add(
        "--treatment",
        type=treatment,
        action="append",
        metavar="COLUMN=EFFECT[,randomised]",
        help="slowing, relief or both; may also take ,hazard and ,control=LABEL",
    )
    add(
        "--adjust",
        type=assignment,
        action="append",
        metavar="FEATURE=FORMULA",
        help="such as 'volume=eTIV + scanner'",
    )
    add("--groups", metavar="COLUMN", help="such as the site: each has its own offsets")
    add("--event", type=event, metavar="TIME[,OBSERVED[,LEFT]]", help="the columns of an event")
    add("--censored", type=names, metavar="VALUE", help="the status that means no event")
    add("--subtypes", type=int, metavar="N", help="the number of latent subtypes")
    own = "give each subject a speed of their own in each feature"
    add("--feature-speeds", action="store_const", const=True, help=own)
    _terms(add)
    add = parser.add_argument_group("words for plots and reports").add_argument
    each = partial(add, type=assignment, action="append", metavar="FEATURE=TEXT")
    each("--label", help="such as 'MMSE=Mini-Mental score'")
    each("--unit", help="such as MMSE=points")
    add("--event-names", type=cause_names, metavar="A,B", help="in order, or as STATUS=NAME,...")
    add("--time-label", metavar="TEXT", help="such as 'Months since diagnosis'")


def _saved(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="fit.nc, model.nc or a Leaspy .json model")
    _features(parser.add_argument, "for a Leaspy model: the values that it saw as 0 and 1")


def _run(parser: ArgumentParser, **out: Any) -> None:
    add = parser.add_argument
    out = out or {"metavar": "FILE", "help": "write the CSV here, not to standard output"}
    add("--out", type=path, **out)
    add("--overwrite", action="store_true", help="replace earlier results")
    add("--seed", type=int, metavar="N", help="the same seed gives the same results")


def _sampling(parser: ArgumentParser, default: str | None = None) -> None:
    where = f"the folder for the results{f' (default: {default})' if default else ''}"
    _run(parser, metavar="DIR", default=default, required=not default, help=where)
    parser.add_argument("--draws", type=int, metavar="N", help="draws a chain, to begin with")
    parser.add_argument("--cores", type=int, metavar="N", help="how many chains run at once")


def demo(parser: ArgumentParser) -> None:
    """Fit a simulated cohort, and write what fit writes."""
    _terms(parser.add_argument)
    _sampling(parser, "demo")
    parser.set_defaults(seed=0)


def check(parser: ArgumentParser) -> None:
    """Print what is understood of a table, without sampling."""
    _model(parser)


def fit(parser: ArgumentParser) -> None:
    """Fit a cohort, and write the posterior, its summaries and a report."""
    _model(parser)
    _sampling(parser)
    parser.add_argument("--max-seconds", type=float, metavar="S", help="when to stop sampling")


def forecast(parser: ArgumentParser) -> None:
    """Forecast each subject from their last visit, as CSV."""
    _saved(parser)
    _visits(parser)
    add = parser.add_argument
    add("--horizon", type=numbers, required=True, metavar="1,2,3", help="times after that visit")
    add("--prob", type=float, help="the probability of the intervals (default: 0.9)")
    add(
        "--set",
        type=assignment,
        action="append",
        metavar="COLUMN=VALUE",
        help="a treatment or adjustment at those times (default: each subject's last)",
    )
    add("--report", type=path, metavar="FILE.html", help="also write a page for each subject")
    _run(parser)


def validate(parser: ArgumentParser) -> None:
    """Score a model's forecasts and risks on other patients."""
    _saved(parser)
    _visits(parser)
    add = parser.add_argument
    add("--landmarks", type=numbers, metavar="75,80", help="when to predict (default: half-way)")
    add("--since-entry", action="store_true", help="count landmarks from each first visit")
    add("--horizons", type=numbers, metavar="2,5", help="how far ahead to predict")
    add("--prob", type=float, help="of the intervals scored (default: 0.9)")
    _run(parser, metavar="DIR", help="also write the tables and a page in this folder")


def effect(parser: ArgumentParser) -> None:
    """Give a treatment's speed ratio, time saved and differences, as CSV."""
    _saved(parser)
    add = parser.add_argument
    add("--horizon", type=float, required=True, metavar="T", help="the time from the first visit")
    add("--prob", type=float, help="the probability of the intervals (default: 0.95)")
    _run(parser)


def simulate(parser: ArgumentParser) -> None:
    """Simulate a cohort from a model, as CSV."""
    _saved(parser)
    add = parser.add_argument
    add("--subjects", type=int, default=200, metavar="N", help="how many (default: 200)")
    add("--schedule", type=numbers, metavar="0,1,2", help="visit times from entry")
    _run(parser)


def compare(parser: ArgumentParser) -> None:
    """Rank models by cross-validation over subjects, as CSV."""
    _model(parser, several=True)
    parser.add_argument("--folds", type=int, metavar="N", help="default: 5")
    parser.add_argument("--prob", type=float, help="of the intervals scored (default: 0.9)")
    _run(parser)


def trial(parser: ArgumentParser) -> None:
    """Plan a trial's sample size from a model."""
    _saved(parser)
    add = parser.add_argument_group("the trial").add_argument
    number = partial(add, type=float, metavar="X")
    add(
        "--outcome",
        required=True,
        action="append",
        metavar="FEATURE",
        help="its change is the endpoint; repeat it for a composite",
    )
    number("--duration", required=True, help="from randomisation, in the model's unit of time")
    number("--slowing", help="the fraction by which treatment slows progression (default: 0.25)")
    add("--schedule", type=numbers, metavar="1,2", help="follow-up times (default: four)")
    add(
        "--entry",
        type=criterion,
        action="append",
        metavar="NAME=LOW:HIGH",
        help="a feature, covariate or TIME at screening; leave an end out, or give NAME=VALUE",
    )
    number("--dropout", help="the share who leave by the end (default: 0)")
    number("--power", help="default: 0.8")
    number("--alpha", help="two-sided (default: 0.05)")
    number("--allocation", help="treated subjects for each on placebo (default: 1)")
    add("--analysis", choices=("ancova", "mmrm", "progression"), help="default: ancova")
    add("--prognostic", action="store_const", const=True, help="adjust for the forecast decline")
    number("--enrichment", help="enrol this share of the eligible: those forecast to decline most")
    add("--screening", action="append", metavar="FEATURE", help="one that the forecast may use")
    add("--rebaseline", action=BooleanOptionalAction, help="measure the baseline afresh (default)")
    number("--prob", help="the probability of the intervals (default: 0.9)")
    _run(parser, metavar="FILE", help="also write the size at each level of enrichment, as CSV")


def classify(parser: ArgumentParser) -> None:
    """Fit a Bayesian logistic regression to a table with one row a case."""
    add = parser.add_argument
    add("table", metavar="TABLE", help="a table with one row a case")
    add("--target", required=True, metavar="COLUMN", help="the column with the two labels")
    add("--feature", action="append", metavar="COLUMN", help="a predictor (default: all others)")
    add("--ignore", action="append", metavar="COLUMN", help="not a predictor; nor is ID")
    add("--id", metavar="COLUMN", help="names the subject, who may have only one row (default: ID)")
    add("--missing-covariates", choices=("error", "drop"), help="for rows with an empty cell")
    add("--prior-scale", type=float, metavar="SD", help="of each weight (default: 2.5)")
    add("--bias-scale", type=float, metavar="SD", help="of the bias (default: 5)")
    _table(parser)
    _sampling(parser)


def _join_negatives(argv: Sequence[str]) -> list[str]:
    """`--missing -4,999` as one word, since argparse would take that value for an option."""
    words: list[str] = []
    for word in argv:
        if re.match(r"-\.?\d", word) and words and re.fullmatch(r"--[\w-]+", words[-1]):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words


def parse(argv: Sequence[str]) -> Namespace:
    parser = ArgumentParser(
        prog="pmprog",
        description="Bayesian disease-progression modelling from a table of clinic visits.",
        epilog="Exit status: 0 for success, 2 for bad input, 3 for saved but not converged.",
    )
    parser.add_argument("--version", action="version", version=f"pmprog {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    every = demo, check, fit, forecast, validate, effect, simulate, compare, trial, classify
    for declare in every:
        text = declare.__doc__
        declare(commands.add_parser(declare.__name__, help=text, description=text))
    return parser.parse_args(_join_negatives(argv))
