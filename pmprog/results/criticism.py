"""The ArviZ groups for checking a fit, which are large and so computed on request."""

import numpy as np
import xarray as xr

from pmprog.resources import require_memory
from pmprog.results import groups
from pmprog.results.subjects import Subjects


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


def prior(
    subjects: Subjects, idata: xr.DataTree, draws: int, seed: int | None
) -> tuple[xr.Dataset, xr.Dataset]:
    """The declared model's prior and prior predictive draws."""
    import warnings

    import pymc as pm

    from pmprog.model.graph import build_graph

    _check_size(subjects, draws)
    spec, cohort = subjects.population.spec, subjects.cohort
    if spec.edit and spec.edit.changed:
        raise spec.edit.refusal("draw from its prior")
    with warnings.catch_warnings():
        # The event's term weighs observed events, and has no part in the prior.
        warnings.filterwarnings("ignore", "The effect of Potentials")
        warnings.filterwarnings("ignore", "Numba will use object mode")
        tree = pm.sample_prior_predictive(draws, model=build_graph(spec, cohort), random_seed=seed)
    y = groups.merge_cells(spec, cohort, tree["prior_predictive"], counts=True)
    return tree["prior"].to_dataset(), groups.by_cell(y, idata["observed_data"].to_dataset())
