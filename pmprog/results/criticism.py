"""The ArviZ groups for checking a fit, which are large and so computed on request."""

from typing import Any

import numpy as np
import xarray as xr

from pmprog.compile.arrays import DRAW
from pmprog.compile.expressions import FEATURE
from pmprog.data.cohort import Cohort
from pmprog.model.composition import define
from pmprog.model.definition import Definition
from pmprog.model.spec import Spec
from pmprog.resources import require_memory
from pmprog.results import groups
from pmprog.results.population import Population
from pmprog.results.subjects import Subjects
from pmprog.results.traits import Traits

_SURPLUS = 5  # prior draws for each one kept
_HUGE = 1e100  # products of larger numbers overflow


def _check_size(subjects: Subjects, draws: int) -> None:
    size = 3 * 8 * draws * subjects.cohort.counts.sum()
    require_memory(size, "The draws for every cell", "Fit with fewer draws=, or fewer subjects.")


def posterior_predictive(subjects: Subjects, idata: xr.DataTree, seed: int | None) -> xr.Dataset:
    _check_size(subjects, len(subjects.population))
    rng = np.random.default_rng(seed)
    y = groups.posterior_predictive(subjects.population, subjects.cohort, subjects.traits, rng)
    chains = idata["posterior"].sizes["chain"]
    return groups.by_cell(y.reshape(chains, -1, y.shape[1]), idata["observed_data"].to_dataset())


def log_likelihood(subjects: Subjects, idata: xr.DataTree) -> xr.Dataset:
    """By the declared PyMC model. It is conditional on each subject's own parameters."""
    import pymc as pm

    from pmprog.model.graph import build_graph

    subjects.population.spec.require_unedited_course("compute its log likelihood")
    _check_size(subjects, len(subjects.population))
    spec, cohort, posterior = (
        subjects.population.spec,
        subjects.cohort,
        idata["posterior"].to_dataset(),
    )
    model = build_graph(spec, cohort)
    tree = xr.DataTree.from_dict({"posterior": posterior[[rv.name for rv in model.free_RVs]]})
    parts = pm.compute_log_likelihood(
        tree, model=model, extend_inferencedata=False, progressbar=False
    )
    return groups.by_cell(
        groups.merge_cells(spec, cohort, parts, counts=False), idata["observed_data"].to_dataset()
    )


def _allowed(
    model: Definition, drawn: xr.Dataset, count: int, rng: np.random.Generator
) -> np.ndarray:
    """The positions of `count` draws, chosen by the `potentials`, which PyMC's draws ignore.

    Those are passed over in which a heavy tail, as of a Cauchy on a logarithm, overflows.
    """
    values = {str(name): x.values[0] for name, x in drawn.data_vars.items()}
    evaluate = model.evaluator(values)
    with np.errstate(all="ignore"):
        log_weights = sum(evaluate(formula).along([DRAW]) for formula in model.potentials.values())
        for x in (*values.values(), evaluate(model.scope["slope"]).along([DRAW, FEATURE])):
            log_weights = np.where(
                (np.abs(x) < _HUGE).reshape(len(x), -1).all(1), log_weights, -np.inf
            )
    noise = rng.gumbel(size=drawn.sizes["draw"])
    return np.sort(np.argsort(-(log_weights + noise))[:count])


def _measured_in_order(
    spec: Spec, cohort: Cohort, drawn: xr.Dataset, rng: np.random.Generator
) -> np.ndarray:
    """With states or a learned scale, all draws at once: PyMC would loop over them."""
    model, values = define(spec), {str(n): x.values[0] for n, x in drawn.data_vars.items()}
    population = Population(spec, {name: values[name] for name in model.variables})
    traits, _ = population.new_subjects(cohort.x, cohort.first_time, rng)
    traits = Traits.of(spec, cohort, traits.values | {name: values[name] for name in model.traits})
    return groups.posterior_predictive(population, cohort, traits, rng)


def prior(
    subjects: Subjects, idata: xr.DataTree, draws: int, seed: int | None
) -> tuple[xr.Dataset, xr.Dataset]:
    """The declared model's prior and prior predictive draws."""
    import warnings

    import pymc as pm

    from pmprog.model.graph import build_graph

    spec, cohort = subjects.population.spec, subjects.cohort
    _check_size(subjects, draws)
    if spec.edit and spec.edit.changed:
        raise spec.edit.refusal("draw from its prior")
    graph, rng = build_graph(spec, cohort), np.random.default_rng(seed)
    names = [variable.name for variable in (*graph.free_RVs, *graph.deterministics)]
    # By NumPy's generators: Numba's raise an error at extreme values, and would need compiling.
    options: Any = {"model": graph, "random_seed": rng, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        # An event's term has no part in the prior, and `_allowed` heeds the others.
        warnings.filterwarnings("ignore", "The effect of Potentials")
        tree = pm.sample_prior_predictive(_SURPLUS * draws, var_names=names, **options)
        drawn = tree["prior"].to_dataset()
        drawn = drawn.isel(draw=_allowed(define(spec), drawn, draws, rng))
        drawn = drawn.assign_coords(draw=np.arange(draws))
        if all(m.stands_alone for m in define(spec).measurements.values()):
            tree = pm.sample_posterior_predictive(drawn, progressbar=False, **options)
            y = groups.merge_cells(spec, cohort, tree["posterior_predictive"], counts=True)
        else:
            y = _measured_in_order(spec, cohort, drawn, rng)[None]
    return groups.ordered(drawn), groups.by_cell(y, idata["observed_data"].to_dataset())
