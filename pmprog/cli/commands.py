"""One function a command, each a thin call to the Python API.

A command that saves a posterior returns its diagnostics, which set the exit status.
"""

import sys
import warnings
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pmprog
from pmprog.arguments import whole
from pmprog.cli import options
from pmprog.cli.options import Options, arguments, given
from pmprog.cli.output import Folder, reserve, writing
from pmprog.data.layouts import chosen_rows
from pmprog.data.names import find_column
from pmprog.data.options import Reading
from pmprog.data.places import row_labels, take_rows
from pmprog.data.tables import read_table
from pmprog.data.visits import read, read_visits
from pmprog.errors import InputError
from pmprog.inference.diagnostics import Diagnostics
from pmprog.progress import progress
from pmprog.results.files import write_text
from pmprog.results.tables import to_csv

_FIT_FILES = "fit.nc", "model.nc", "summary.csv", "subjects.csv", "report.html"
_SCORES = "forecasts", "by_horizon", "events", "calibration"


def _inputs(args: Namespace) -> list[str]:
    paths = given(vars(args), "visits", "model", "table", "subjects").values()
    return [path for path in paths if isinstance(path, str)]  # simulate's subjects is a number


def _reserve_files(args: Namespace) -> None:
    reserve(given(vars(args), "out", "report").values(), args.overwrite, _inputs(args))


def _reserve_folder(args: Namespace, *names: str) -> Folder:
    folder = Folder(args.out, args.command, names, args.overwrite, _inputs(args))
    folder.reserve()
    return folder


def _csv(table: pd.DataFrame) -> Callable[[Path], None]:
    return partial(write_text, text=to_csv(table))


def _emit(table: pd.DataFrame, path: Path | None) -> None:
    if path is None:
        sys.stdout.write(to_csv(table))
        return
    with writing(path):
        write_text(path, to_csv(table))


def _show(table: pd.DataFrame) -> str:
    return table.rename_axis(index=None, columns=None).to_string(float_format="{:.4g}".format)


def _read(chosen: Options, *models: Any) -> pd.DataFrame:
    """The visits, with only the columns that the models need."""
    needed = [model.columns(model.features) for model in models]
    columns = None if None in needed else [name for names in needed for name in names]
    return read_visits(chosen["visits"], **arguments(read_visits, chosen), columns=columns)


def _read_new(args: Namespace, spec: Any) -> pd.DataFrame:
    """The visits as the model's own were read, but for the flags that are given."""
    reading, changes = Reading(**spec.reading), arguments(Reading, vars(args))
    if "baseline_age" in changes or "birth_date" in changes:  # one stands in for the other
        reading = replace(reading, baseline_age=None, birth_date=None, age_at_visit=False)
    used = [*spec.names, *spec.other_columns]
    return read(args.visits, replace(reading, **changes), used, saved=True, subjects=args.subjects)


def _open(args: Namespace) -> Any:
    """The progression model in a pmprog or Leaspy file."""
    if args.seed is not None:
        whole("seed", args.seed, 0)
    if Path(args.model).suffix.lower() == ".json":
        return pmprog.from_leaspy(args.model, options.features(dict(args.feature or ())))
    if args.feature:
        raise InputError(f"--feature is for Leaspy models; {args.model} has its own scales.")
    if not isinstance(fit := pmprog.load(args.model), pmprog.Fit):
        raise InputError(f"{args.model} is a classifier, and this needs a progression model.")
    return fit


def _fit(args: Namespace, model: Any, visits: pd.DataFrame, chosen: Options) -> Diagnostics:
    prepared = model.prepare(visits)
    folder = _reserve_folder(args, *_FIT_FILES)
    prepared.notes["table"] = chosen.get("visits", visits)  # it still has the unused columns
    result = model.fit(prepared, **arguments(model.fit, chosen))
    if reason := result.unpublishable:
        held_back = "model.nc is not written, nor is summary.csv; use fit.nc and report.html."
        warnings.warn(f"{held_back} {reason}", stacklevel=1)
    with progress() as step:
        step("Writing the results")
        summary, subjects = result.summary(), result.subjects.summary()
        shared = (None, None) if reason else (result.publish, _csv(summary))
        written = folder.fill(result.save, *shared, _csv(subjects), result.report)
    main = summary[summary.index.str.match(r"(tau|xi)_|speed_ratio|relief\[")]
    print(f"{result}\n\n{_show(main)}\n\n{written}")
    return result.diagnostics


def demo(args: Namespace) -> Diagnostics:
    terms = given(vars(args), "classic", "without")
    model = pmprog.LogisticModel(source_dimension=2, covariates="carrier", **terms)
    diagnostics = _fit(args, model, pmprog.example_cohort(), vars(args))
    print("The example cohort is simulated: no real patient is in it.")
    return diagnostics


def fit(args: Namespace) -> Diagnostics:
    chosen = options.settle(args, args.config)
    model = options.model(chosen)
    return _fit(args, model, _read(chosen, model), chosen)


def check(args: Namespace) -> None:
    from pmprog.results.description import describe_text

    chosen = options.settle(args, args.config)
    model = options.model(chosen)
    spec, cohort, notes, _ = model.prepare(_read(chosen, model))
    print(describe_text(spec, cohort, notes))


def _set_columns(args: Namespace, spec: Any) -> dict[str, str]:
    chosen = dict(args.set or ())
    if unknown := [name for name in chosen if name not in spec.changing_columns]:
        raise InputError(
            f"--set names {unknown[0]!r}, and this model's treatments and adjustments are "
            f"{spec.changing_columns}."
        )
    if chosen and args.report:
        raise InputError("--report keeps each subject's last values, so it cannot go with --set.")
    return chosen


def forecast(args: Namespace) -> None:
    from pmprog.results.subjects import checked_horizons

    checked_horizons(args.horizon)
    prob = given(vars(args), "prob")
    model = _open(args)
    chosen = _set_columns(args, model.spec)
    visits = _read_new(args, model.spec)
    _reserve_files(args)
    with progress() as step:
        step("Personalizing (it compiles on first use)")
        people = model.personalize(visits, seed=args.seed)
    times = people.ahead(args.horizon).assign(**chosen)
    each = partial(np.repeat, repeats=len(model.spec.outcomes))
    table = people.forecast(times, **prob).assign(horizon=each(times["horizon"].to_numpy()))
    if model.spec.causes:
        table["event_free"] = each(people.survival(times)["probability"].to_numpy())
    if len(odd := people.ids[people.summary()["unlikely"]]):
        some = ", ".join(map(repr, odd[:10]))
        warnings.warn(f"Check the unlikely values of {len(odd)} subject(s): {some}.", stacklevel=1)
    if args.report:
        from pmprog.report.patient import write_forecast_report

        with writing(args.report):
            write_forecast_report(people, args.horizon, args.report, fit=model)
    _emit(table, args.out)


def validate(args: Namespace) -> None:
    model = _open(args)
    visits = _read_new(args, model.spec)
    folder = args.out and _reserve_folder(args, *(f"{x}.csv" for x in _SCORES), "validation.html")
    with progress() as step:
        step("Validating (it compiles on first use)")
        found = model.validate(visits, **arguments(model.validate, vars(args)))
    parts = [found]
    if folder:
        tables = (getattr(found, name) for name in _SCORES)
        parts.append(folder.fill(*(_csv(x) if len(x) else None for x in tables), found.report))
    print(*parts, sep="\n\n")


def effect(args: Namespace) -> None:
    model = _open(args)
    table = model.treatment_effect(args.horizon, **given(vars(args), "prob"))
    _reserve_files(args)
    print(*table.attrs["assumptions"], sep="\n", file=sys.stderr)
    _emit(table.rename_axis("quantity"), args.out)


def simulate(args: Namespace) -> None:
    model = _open(args)
    _reserve_files(args)
    _emit(model.simulate(args.subjects, args.seed, schedule=args.schedule), args.out)


def compare(args: Namespace) -> None:
    candidates = {}
    for config in args.config or [None]:
        chosen = options.settle(args, config)
        for n in args.source_dimension or [None]:
            name = f"{config or ''} {'' if n is None else f'sources={n}'}".strip()
            candidates[name] = chosen | ({} if n is None else {"source_dimension": n})
    if len(candidates) < 2:
        raise InputError("Give two models or more: --sources 0,1,2 or several --config files.")
    reading = arguments(read_visits, chosen)
    for name, candidate in candidates.items():
        if arguments(read_visits, candidate) != reading:
            raise InputError(f"{name} reads the table differently from the last --config file.")
    models = {name: options.model(candidate) for name, candidate in candidates.items()}
    whole("seed", chosen.get("seed", 0), 0)
    visits = _read(chosen, *models.values())
    _reserve_files(args)
    _emit(pmprog.compare(models, visits, **given(chosen, "folds", "prob", "seed")), args.out)


def trial(args: Namespace) -> None:
    model, entry = _open(args), dict(args.entry or ())
    _reserve_files(args)
    own = {"entry": entry, "outcome": args.outcome if args.outcome[1:] else args.outcome[0]}
    plan = pmprog.plan_trial(model, **arguments(pmprog.plan_trial, vars(args)) | own)
    if args.out:
        _emit(plan.tradeoff, args.out)
    print(plan)


def classify(args: Namespace) -> Diagnostics:
    from pmprog.classifier.encoding import repeated_subjects

    reading, subject = arguments(Reading, vars(args)), args.id or "ID"
    required = [args.target, *filter(None, [args.id])]
    table = read_table(args.table, required=required, text=[subject], **reading)
    chosen = chosen_rows(table, Reading(**reading).where or {})
    table = take_rows(table, chosen)
    table = table.set_axis(row_labels(table))  # so that an error names the row as the file does
    if problem := repeated_subjects(table, subject):
        raise InputError(f"{problem} Keep one row for each, as with --where VISIT=baseline.")
    column = partial(find_column, table)
    labels = table.pop(column(args.target))
    if args.feature:
        table = table[list(dict.fromkeys(map(column, args.feature)))]
    ignored = [*map(column, args.ignore or ())]
    ignored += [name for name in table if name.upper() in ("ID", subject.upper())]
    folder = _reserve_folder(args, "classifier.nc", "summary.csv")
    kind = pmprog.BayesianLogisticRegression
    model = kind(**arguments(kind, vars(args)), random_state=args.seed, progress=True)
    summary = model.fit(table.drop(columns=ignored, errors="ignore"), labels).summary()
    outcome = summary.columns.name.removeprefix("for ")
    written = folder.fill(model.save, _csv(summary.assign(outcome=outcome)))
    odds = _show(summary.filter(like="odds_ratio"))
    print(f"Rows: {model.class_count_.sum():,} of {len(chosen):,}")
    print(f"{model.diagnostics_}\n\nOdds ratios {summary.columns.name}\n{odds}\n\n{written}")
    return model.diagnostics_
