"""Choosing between models by cross-validation that holds out whole subjects."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import joblib
import numpy as np
import pandas as pd

from pmprog.arguments import fraction, whole
from pmprog.data.visits import read_visits
from pmprog.errors import ConvergenceWarning, FitWarning, InputError
from pmprog.model.composition import define
from pmprog.model.families import family_of
from pmprog.model.preparation import Prepared, Settings
from pmprog.model.spec import Spec
from pmprog.progress import progress as progress_bar
from pmprog.resources import single_blas_thread, task, task_runner
from pmprog.studies.scoring import forecast_scores, later_half

if TYPE_CHECKING:
    from pmprog.api import LogisticModel

_DRAWS = 500
_FEW_CELLS = 50_000


class _Fold(NamedTuple):
    elpd: pd.Series
    cells: pd.DataFrame
    converged: bool


@contextmanager
def _quiet() -> Iterator[None]:
    """The table tells of convergence, and some of the models compared are bound to fit badly."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.simplefilter("ignore", FitWarning)
        yield


def _fold(
    model: "LogisticModel",
    whole: Prepared,
    train: Sequence[str],
    test: pd.DataFrame,
    prob: float,
    seed: int,
) -> _Fold:
    """Scales, families and the priors' centres are those of the whole table."""
    rows = np.flatnonzero(pd.Index(whole.cohort.ids).isin(train))
    with _quiet():
        part = whole._replace(cohort=whole.cohort.take(rows), anchors=whole.anchors.iloc[rows])
        fit = model.fit(part, seed=seed, progress=False)
        people = fit.personalize(test, seed=seed, draws=_DRAWS)
        cells = forecast_scores(fit, test, np.random.default_rng(seed), prob, _DRAWS)
    elpd = people.quality["log_evidence"].copy()
    for outcome, y in zip(fit.spec.outcomes, people.cohort.y.T, strict=True):
        if not family_of(outcome).discrete:  # a density, so it changes with the units
            exact = (outcome.model_limits[0] < y) & (y < outcome.model_limits[1])
            elpd -= np.bincount(people.cohort.subject, exact) * np.log(abs(outcome.span))
    return _Fold(
        pd.Series(elpd, people.ids), cells, bool(fit.diagnostics and fit.diagnostics.converged)
    )


def _parallel(cells: int) -> joblib.Parallel:
    """The user's backend, if they chose one. A small fit spends much of its time on one core, so
    by default two run at once, and their chains share the cores."""
    chosen = joblib.parallel.get_active_backend()[1]
    n_jobs = chosen or (2 if cells < _FEW_CELLS else 1)
    return task_runner(n_jobs)


def _comparable(specs: Sequence[Spec]) -> bool:
    """Whether their likelihoods are densities of the same thing."""
    first, *others = (
        (
            {o.name: (family_of(o).discrete, o.steps, o.limits) for o in spec.outcomes},
            spec.causes and spec.causes.event,
        )
        for spec in specs
    )
    return all(other == first for other in others)


def _can_forecast(spec: Spec, visits: pd.DataFrame) -> bool:
    return not np.isnan(spec.cohort(visits).y[later_half(visits)]).all()


def _differences(by_subject: pd.DataFrame, best: int) -> tuple[pd.Series, pd.Series]:
    """Each model's total less the best one's, and the standard error of that."""
    gaps = by_subject.sub(by_subject[best], axis=0)
    return gaps.sum(), gaps.std() * np.sqrt(len(gaps))


def _table(specs: Sequence[Spec], folds_of: Sequence[list[_Fold]]) -> pd.DataFrame:
    """Indexed by the models' positions, since pandas would take names such as True for a mask."""
    first, results = specs[0], dict(enumerate(folds_of))
    spans = {outcome.name: abs(outcome.span) for outcome in first.outcomes}
    rows, elpd, crps = {}, {}, {}
    for name, folds in results.items():
        cells = pd.concat([fold.cells for fold in folds])
        scores = cells[["crps", "error"]].div(cells["feature"].map(spans), axis=0).astype(float)
        elpd[name] = pd.concat([fold.elpd for fold in folds])
        crps[name] = scores["crps"].groupby(cells["ID"]).sum() / len(cells)
        rows[name] = {**scores.mean(), "coverage": cells["coverage"].mean()}
    densities, losses = pd.DataFrame(elpd), pd.DataFrame(crps)
    comparable = _comparable(specs)
    converged = pd.Series(
        {name: all(f.converged for f in folds) for name, folds in results.items()}
    )
    merit = pd.DataFrame(
        {"converged": converged, "score": densities.sum() if comparable else -losses.sum()}
    )
    order = merit.sort_values(["converged", "score"], ascending=False, kind="stable").index
    best, ranked_by = order[0], "elpd" if comparable else "crps"
    table = pd.DataFrame.from_dict(rows, orient="index")
    table["elpd"], (table["elpd_diff"], table["elpd_diff_se"]) = (
        densities.sum(),
        _differences(densities, best),
    )
    table["crps_diff"], table["crps_diff_se"] = _differences(losses, best)
    if not comparable:
        table[["elpd", "elpd_diff", "elpd_diff_se"]] = np.nan
    table = table.sort_index(axis=1, key=lambda names: ~names.str.startswith("elpd"), kind="stable")
    table = table.loc[order]
    near = table[f"{ranked_by}_diff"].abs() <= 2 * table[f"{ranked_by}_diff_se"]
    close = order[near & (converged[order] == converged[best])]
    simplest = min(
        close,
        key=lambda name: sum(
            p.used.sum() for p in define(specs[name]).parameters.values() if not p.around
        ),
    )
    table = table.assign(
        ranked_by=ranked_by, preferred=table.index == simplest, converged=converged
    )
    return table.assign(subjects=len(densities))


def compare(
    models: Mapping[str, "LogisticModel"],
    visits: Any,
    folds: int = 5,
    *,
    prob: float = 0.9,
    seed: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Rank models by how well they predict subjects that were left out of the fit.

    Args:
        models: Models by name. They must have the same features.
        visits: A DataFrame or a path. Only subjects that every model accepts are used.
        folds: The number of groups that the subjects are split into.
        prob: The width of the forecast intervals whose coverage is given.
        seed: The same seed gives the same table, on any joblib backend.
        progress: Whether to show progress on standard error.

    Returns:
        One row a model, best first; those that did not converge come last.
        `elpd` is the held-out log predictive density. `crps`,
        `error` (of the median) and `coverage` are for forecasts of each subject's later visits
        from the earlier ones, on the 0 to 1 scale. Differences are from the best model. Where one
        model has a probability and another a density for the same value, or only some have an
        event, `elpd` is left empty and `crps` ranks them. `preferred` marks the simplest model
        within two standard errors of the best.
    """
    if (
        not isinstance(models, Mapping)
        or not models
        or not all(isinstance(m, Settings) for m in models.values())
    ):
        raise InputError("models must be a dict of unfitted models by name.")
    fraction("prob", prob)
    table = read_visits(visits)
    prepared = {
        name: model.prepare(visits if isinstance(visits, pd.DataFrame) else table)
        for name, model in models.items()
    }
    names = {name: sorted(p.spec.names) for name, p in prepared.items()}
    if len(set(map(tuple, names.values()))) > 1:
        raise InputError(f"Models must have the same features to be compared; they have {names}.")
    ids = np.array(sorted(set.intersection(*(set(p.cohort.ids) for p in prepared.values()))))
    specs = [p.spec for p in prepared.values()]
    if not (_comparable(specs) or _can_forecast(specs[0], table[table["ID"].isin(ids)])):
        raise InputError(
            "These models can be compared only by forecasts, and nobody has two visits."
        )
    rng = np.random.default_rng(seed)
    fold_of = rng.permutation(len(ids)) % whole("folds", folds, 2, len(ids))
    seeds = rng.integers(2**32, size=folds).tolist()
    jobs = [(name, fold) for name in models for fold in range(folds)]
    tasks = (
        task(
            _fold,
            models[name],
            prepared[name],
            ids[fold_of != fold],
            table[table["ID"].isin(ids[fold_of == fold])],
            prob,
            seeds[fold],
        )
        for name, fold in jobs
    )
    results: dict[str, list[_Fold]] = {name: [] for name in models}
    parallel = _parallel(max(p.cohort.counts.sum() for p in prepared.values()))
    # Threads restore these two settings in any order, so they are also set around them all.
    with progress_bar(progress) as step, _quiet(), single_blas_thread():
        advance = step(f"Cross-validating: {len(jobs)} fits")
        for done, result in enumerate(parallel(tasks)):
            results[jobs[done][0]].append(result)
            advance((done + 1) / len(jobs))
    result = _table(specs, list(results.values()))
    result.index = pd.Index(list(models), name="model", tupleize_cols=False)[result.index]
    if len(failed := result.index[~result["converged"]]):
        warnings.warn(
            f"Some folds of {list(failed)} did not converge.", ConvergenceWarning, stacklevel=2
        )
    return result
