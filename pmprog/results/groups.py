"""A fit as ArviZ groups, and the groups that are added on request."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import xarray as xr

from pmprog import __version__
from pmprog.data.cohort import Cohort
from pmprog.data.events import Exposure
from pmprog.inference.pairing import paired
from pmprog.model.cells import cells, positions
from pmprog.model.composition import define
from pmprog.model.spec import Spec
from pmprog.results.population import Population
from pmprog.results.traits import Traits

SAMPLE = ("chain", "draw")
SUBJECT_POSTERIOR = "subject_posterior"


def arviz_order(data: xr.Dataset) -> list[str]:
    """The variables, ordered so that dimensions first appear in the order that each has them.

    In any other order `az.summary` puts the wrong labels on the entries of a matrix.
    """
    waiting = {str(name): variable.dims for name, variable in data.data_vars.items()}
    pairs = {pair for dims in waiting.values() for pair in combinations(dims, 2)}
    order: list[str] = []

    def too_early(name: str) -> int:
        dims = waiting[name]
        return sum(b in dims and a not in dims[: dims.index(b)] for a, b in pairs)

    while waiting:
        order.append(name := min(waiting, key=too_early))
        dims = waiting.pop(name)
        pairs = {(a, b) for a, b in pairs if a not in dims and b not in dims}
    return order


def ordered(data: xr.Dataset) -> xr.Dataset:
    return data[arviz_order(data)]


def is_by_subject(variable: xr.DataArray) -> bool:
    """Whether it has an entry for each subject, visit or cell."""
    return any(str(dim).startswith(("subject", "visit", "cell")) for dim in variable.dims)


def _dataset(variables: Mapping[str, Any], labels: Mapping[str, Any]) -> xr.Dataset:
    data = xr.Dataset(
        variables, attrs={"inference_library": "pmprog", "inference_library_version": __version__}
    )
    return data.assign_coords(
        {dim: labels.get(str(dim), np.arange(n)) for dim, n in data.sizes.items()}
    )


def posterior(spec: Spec, variables: Mapping[str, np.ndarray]) -> xr.Dataset:
    """The population's. Each array starts with the axes (chain, draw)."""
    arrays = {
        name: ((*SAMPLE, *variable.dims), variables[name])
        for name, variable in define(spec).variables.items()
        if name in variables
    }
    data = _dataset(arrays, spec.coords)
    data["tau_mean"].attrs["time"] = spec.timing.meaning
    return ordered(data)


def joined(population: xr.Dataset, subjects: xr.Dataset) -> xr.Dataset:
    """Both in one dataset, at the draws that the subjects have."""
    some = paired(population.sizes["draw"], subjects.sizes["draw"])
    return ordered(population.isel(draw=some).assign(subjects.data_vars))


def posteriors(
    spec: Spec, variables: Mapping[str, np.ndarray], traits: Mapping[str, np.ndarray], ids: Any
) -> dict[str, xr.Dataset]:
    """By group. Subjects who have fewer draws than the population are in one of their own."""
    model, population = define(spec), posterior(spec, variables)
    draws = population["draw"].values
    kept = draws[paired(len(draws), traits["tau"].shape[1])]
    arrays = {n: ((*SAMPLE, "subject", *model.subject_dims(n)), x) for n, x in traits.items()}
    subjects = _dataset(arrays, spec.coords | {"subject": ids, "draw": kept})
    if len(kept) < len(draws):
        return {"posterior": population, SUBJECT_POSTERIOR: ordered(subjects)}
    return {"posterior": joined(population, subjects)}


def sample_stats(stats: Mapping[str, np.ndarray]) -> xr.Dataset:
    return _dataset({name: (SAMPLE, values) for name, values in stats.items()}, {})


def observed_data(spec: Spec, cohort: Cohort) -> xr.Dataset:
    """`y` by cell, on the model's scale, labelled with each cell's subject, time and feature."""
    visit, feature = cells(cohort)
    labels = {
        "cell_subject": cohort.ids[cohort.subject[visit]],
        "cell_time": cohort.time[visit],
        "cell_feature": np.array(spec.names, dtype=object)[feature],
    }
    data = _dataset({"y": ("cell", cohort.y[visit, feature])}, {})
    return data.assign_coords({name: ("cell", values) for name, values in labels.items()})


def constant_data(spec: Spec, cohort: Cohort) -> xr.Dataset:
    """The whole training cohort. `to_cohort` is its inverse."""
    arrays: dict[str, Any] = {
        "visit_subject": ("visit", cohort.subject),
        "time": ("visit", cohort.time),
        "value": (("visit", "feature"), cohort.y),
    }
    if spec.covariates:
        arrays["x"] = (("subject", "covariate"), cohort.x)
    if cohort.columns:
        arrays["columns"] = (("visit", "column"), np.column_stack(list(cohort.columns.values())))
    if cohort.events:
        arrays |= {f"event_{name}": ("subject", x) for name, x in cohort.events._asdict().items()}
    return _dataset(arrays, spec.coords | {"column": list(cohort.columns)}).assign_coords(
        subject=cohort.ids
    )


def to_cohort(data: xr.Dataset) -> Cohort:
    ids = data["subject"].values.astype(object)
    x = data["x"].values if "x" in data else np.zeros((len(ids), 0))
    events = None
    if "event_end" in data:
        events = Exposure(*(data[f"event_{name}"].values for name in Exposure._fields))
    columns = {}
    if "columns" in data:
        columns = dict(zip(data["column"].values.tolist(), data["columns"].values.T, strict=True))
    subject, time, y = (data[name].values for name in ("visit_subject", "time", "value"))
    return Cohort(ids, subject, time, y, x, events, columns)


def posterior_predictive(
    population: Population, cohort: Cohort, traits: Traits, rng: np.random.Generator
) -> np.ndarray:
    """(draw, cell): the training cells measured again, on the model's scale."""
    visit, feature = cells(cohort)
    y = np.empty((len(population), len(visit)))
    for k, outcome in enumerate(population.spec.outcomes):
        predicted = population.predict_visits(k, traits, cohort.at_visits(visit[feature == k]))
        y[:, feature == k] = outcome.to_model(predicted.measure(rng))
    return y


def merge_cells(spec: Spec, cohort: Cohort, data: Any, *, counts: bool) -> np.ndarray:
    """(chain, draw, cell) from PyMC's variable for each group. Step `counts` are rescaled."""
    merged = np.empty((data.sizes["chain"], data.sizes["draw"], int(cohort.counts.sum())))
    for name, m in define(spec).measurements.items():
        multiplier = m.family.multiplier(m.outcome) if counts else 1
        merged[..., positions(m, cohort)] = data[name].values / multiplier
    return merged


def by_cell(values: np.ndarray, observed: xr.Dataset) -> xr.Dataset:
    return _dataset({"y": ((*SAMPLE, "cell"), values)}, {}).assign_coords(observed.coords)
