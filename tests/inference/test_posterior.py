"""The sampler against independent answers."""

from dataclasses import replace

import arviz as az
import numpy as np
import pymc as pm
import pytest

from pmprog import ConvergenceWarning, LogisticModel, Prior
from pmprog.inference import engine
from tests.calibration import recovery
from tests.calibration.cases import HARD, REFERENCE, SIMULATED
from tests.simulator import Truth


def standard_gaps(ours, theirs):
    """The differences of means and of spreads, each over its Monte Carlo error."""
    for method, statistic in (("mean", np.mean), ("sd", np.std)):
        error = np.hypot(*(az.mcse(x, method=method).to_dataarray() for x in (ours, theirs)))
        a, b = (x.to_dataarray().reduce(statistic, ("chain", "draw")) for x in (ours, theirs))
        yield float(np.abs((a - b) / error).max())


@pytest.mark.slow
def test_posterior_agrees_with_plain_pymc():
    """Noisy data and firm priors, where NUTS can cope with the model as it is declared."""
    truth = Truth(("gaussian",) * 3, noise_std=0.12)
    table = truth.cohort(10, 3)[0]
    priors = {
        "tau_std": Prior("Gamma", mu=4, sigma=0.6),
        "xi_std": Prior("LogNormal", mu=-1, sigma=0.15),
        "tau_mean": Prior("Normal", mu=70, sigma=1),
        "betas": Prior("Normal", sigma=0.4),
        "log_v0": Prior("Normal", mu=-3, sigma=0.4),
        "log_g_std": 1.0,
    }
    model = LogisticModel(truth.names, 2, priors=priors, classic=True)
    ours = model.fit(table, seed=0, draws=1500, target_accept=0.9, progress=False)
    theirs = pm.sample(
        2500,
        tune=800,
        chains=4,
        target_accept=0.95,
        model=model.build_model(table),
        initvals=model.initial_values(table),
        random_seed=0,
        progressbar=False,
    )

    def invariants(tree):
        draws = tree["posterior"].to_dataset()
        shifts = (draws["sources"] * draws["mixing_matrix"]).sum("source")
        return draws.assign(
            shifts=shifts, scale=np.sqrt((draws["betas"] ** 2).sum(["basis", "source"]))
        )

    assert ours.diagnostics.converged
    a, b = invariants(ours.idata), invariants(theirs)
    for name in (
        "tau_mean",
        "tau_std",
        "xi_std",
        "log_g",
        "log_g_mean",
        "log_v0",
        "noise_std",
        "tau",
        "xi",
        "shifts",
        "scale",
    ):
        assert az.rhat(b[[name]])[name].max() < 1.01, name
        assert max(standard_gaps(a[[name]], b[[name]])) < 4, name


@pytest.mark.parametrize(
    "name",
    [
        "alzheimer, 2 sources",
        "parkinson, 3 sources",
        "parkinson-putamen",
        "data_tiny",
        "joint",
        "PAQUID, Gaussian",
        "pbcseq, two causes",
    ],
)
@pytest.mark.slow
def test_reference_cohorts_converge(name):
    model, visits = REFERENCE[name](0)
    fit = replace(model, classic=True).fit(visits, seed=0, progress=False)
    assert fit.diagnostics.converged
    if name.startswith("alzheimer"):  # the figures of an independent implementation
        for variable, (mean, sd) in {
            "tau_mean": (71.1, 1.1),
            "tau_std": (7.65, 0.4),
            "xi_std": (0.68, 0.04),
        }.items():
            draws = fit.population.values[variable]
            assert draws.mean() == pytest.approx(mean, abs=0.25 * sd)
            assert draws.std() == pytest.approx(sd, rel=0.15)


@pytest.mark.parametrize("name", SIMULATED | HARD)
def test_simulated_and_hard_cohorts_converge_on_the_true_curves(name):
    model, visits = (SIMULATED | HARD)[name](0)
    fit = replace(model, classic=True).fit(visits, seed=0, progress=False)
    assert fit.diagnostics.converged
    if name in HARD:  # no confident wrong answer
        truth, draws = Truth(("gaussian",) * len(fit.spec.names)), fit.population.values
        slope = np.log(draws["v0"] * (draws["g"] + 1) ** 2 / draws["g"])[:, :3]
        ratio, true = slope - slope.mean(1, keepdims=True), np.log(truth.slope[:3])
        assert (np.abs(ratio.mean(0) - true + true.mean()) < 4 * ratio.std(0)).all()


@pytest.mark.parametrize("name", recovery.DESIGNS)
def test_intervals_hold_the_truth(name):
    kind, options, settings = recovery.DESIGNS[name]
    table = recovery.ranks(kind, options, settings, seed=0)
    assert table["converged"].all()
    assert table["rank"].between(0.0005, 0.9995).all()


def test_the_same_seed_gives_the_same_draws_on_any_number_of_cores():
    table = Truth().cohort(20)[0]
    one, two, other = (
        LogisticModel(source_dimension=1, classic=True)
        .fit(table, seed=seed, cores=cores, progress=False)
        .idata["posterior"]
        for seed, cores in ((3, 1), (3, 2), (4, 2))
    )
    assert one.equals(two)
    assert not one.equals(other)


def test_a_short_run_is_reported_as_not_converged():
    with pytest.warns(ConvergenceWarning, match="NOT CONVERGED"):
        fit = LogisticModel(classic=True).fit(
            Truth().cohort(20)[0], seed=0, draws=20, max_rounds=1, progress=False
        )
    assert not fit.diagnostics.converged
    assert fit.idata["posterior"].sizes["draw"] == 20


def test_a_frozen_chain_is_replaced(monkeypatch):
    """The first run ends with one chain far away, with steps too short to bring it back."""
    run_chains, starts = engine.run_chains, []

    def freezing(densities, start, *args, **options):
        run = run_chains(densities, start, *args, **options)
        if not starts:
            run.positions[0], run.stats["step_size"][0] = 8.0, 1e-6
        starts.append(start)
        return run

    monkeypatch.setattr(engine, "run_chains", freezing)
    truth = Truth(("gaussian",) * 2)
    fit = LogisticModel(truth.names, classic=True).fit(truth.cohort(60)[0], seed=0, progress=False)
    assert (starts[1][0] == starts[1][1:]).all(1).any() and fit.diagnostics.converged
