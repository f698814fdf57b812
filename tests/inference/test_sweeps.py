"""The sampler for large cohorts, against exact answers and against NUTS."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from pmprog import ConvergenceWarning, LogisticModel
from pmprog.inference import engine, sweeps, warmup
from pmprog.inference.nuts import Effort, run_chains
from pmprog.inference.posterior import Posterior
from pmprog.model.composition import define
from tests.simulator import Truth

TRUTH = Truth(("gaussian",) * 3)
MODEL = LogisticModel(TRUTH.names, 1, classic=True)
TABLE = TRUTH.cohort(90, np.tile([1, 4, 7], 30))[0]


@pytest.fixture
def sweeping(monkeypatch):
    monkeypatch.setattr(engine, "_MANY_SUBJECTS", 0)


def skewed(scales, wall=np.inf):
    """The population is standard normal, less what lies past a wall. Given it, each subject is
    half of it plus the log of an exponential number, times their scale."""
    terms = np.empty(len(scales))

    def log_density(x):
        u = (x[1:] - x[0] / 2) / scales
        terms[:], slopes = u - np.exp(u), (1 - np.exp(u)) / scales
        value = terms.sum() - x[0] ** 2 / 2 if x[0] < wall else -np.inf
        return value, np.r_[-x[0] - slopes.sum() / 2, slopes]

    evaluator = SimpleNamespace(log_density=log_density, subject_densities=terms.copy)
    return lambda chain: sweeps.sweep_chain(evaluator, 1, chain)


def test_skewed_subjects_of_unlike_widths_have_their_exact_distribution():
    scales = np.r_[np.full(3, 2.0), 0.5]
    run = run_chains(
        [skewed(scales)], np.zeros((1, 5)), Effort(100, 6000), np.random.default_rng(0)
    )
    population, subjects = run.positions[0, :, :1], run.positions[0, :, 1:]
    assert stats.kstest(population[:, 0], "norm").statistic < 0.06
    for u in ((subjects - population / 2) / scales).T:
        assert stats.kstest(u, "gumbel_l").statistic < 0.035


def test_a_trajectory_stops_short_of_the_mirror_image():
    """Three steps of 0.98 would make half a circle, and keep the distance from the mean."""
    evaluator = SimpleNamespace(
        log_density=lambda x: (-x @ x / 2, -x), subject_densities=lambda: np.zeros(1)
    )
    sampler, effort = partial(sweeps.sweep_chain, evaluator, 20), Effort(1, 300, max_step=0.49)
    run = run_chains([sampler], np.ones((1, 21)), effort, np.random.default_rng(0))
    squares = run.positions[0, :, :20] ** 2
    assert np.corrcoef(squares[1:].ravel(), squares[:-1].ravel())[0, 1] < 0.35


def test_a_wall_in_the_populations_way_is_a_divergence():
    sampler = skewed(np.full(2, 2.0), wall=1.0)
    run = run_chains([sampler], np.zeros((1, 3)), Effort(20, 200), np.random.default_rng(0))
    assert run.stats["diverging"].any() and run.positions[..., 0].max() < 1


def test_a_subjects_term_is_all_that_their_move_changes():
    table = TRUTH.cohort(20, np.r_[200, np.full(19, 3)], gap=np.r_[0.05, np.ones(19)])[0]
    prepared, rng = MODEL.prepare(table), np.random.default_rng(0)
    posterior = Posterior(define(prepared.spec), prepared.cohort, by_subject=True)
    flat = warmup.first_flat(posterior, MODEL.initial_values(table))
    (x,), (evaluator,) = warmup.approach(posterior, flat, 1, rng), posterior.evaluators
    total, terms = evaluator.log_density(x)[0], evaluator.subject_densities()
    for subject in range(20):
        moved = x.copy()
        moved[posterior.size :].reshape(20, -1)[subject] += 1
        change = evaluator.log_density(moved)[0] - total
        expected = terms + change * (np.arange(20) == subject)
        np.testing.assert_allclose(evaluator.subject_densities(), expected, atol=1e-7)


def test_the_posterior_is_that_of_nuts(request):
    nuts = MODEL.fit(TABLE, seed=0, draws=1500, progress=False)
    request.getfixturevalue("sweeping")
    swept = MODEL.fit(TABLE, seed=0, draws=1500, progress=False)
    assert swept.diagnostics.converged
    assert "No-U-Turn" in nuts.methods() and "No-U-Turn" not in swept.methods()
    for name in ("tau_mean", "tau_std", "xi_std", "log_v0", "noise_std", "tau", "xi"):
        ours, theirs = (fit.idata["posterior"][name].values for fit in (swept, nuts))
        gaps = (ours.mean((0, 1)) - theirs.mean((0, 1))) / theirs.std((0, 1))
        ratios = ours.std((0, 1)) / theirs.std((0, 1))
        assert np.abs(gaps).max() < 0.12, name
        np.testing.assert_allclose(ratios, 1, atol=0.15, err_msg=name)
        assert ratios.mean() == pytest.approx(1, abs=0.02 if ratios.size > 3 else 0.06), name


def test_a_subject_who_never_moves_fails_the_verdict(sweeping, monkeypatch):
    move = sweeps._Rows.move

    def all_but_one(rows, start, evaluate):
        moved = move(rows, start, evaluate)
        moved[5:6] = start.x[5:6]
        return moved

    monkeypatch.setattr(sweeps._Rows, "move", all_but_one)
    with pytest.warns(ConvergenceWarning, match="A subject's R-hat"):
        MODEL.fit(TABLE, seed=0, draws=200, max_rounds=1, progress=False)


@pytest.mark.filterwarnings("ignore::pmprog.ConvergenceWarning")
def test_the_draws_do_not_depend_on_the_cores(sweeping):
    options = {"seed": 0, "tune": 10, "draws": 20, "max_rounds": 1, "progress": False}
    one, two = (MODEL.fit(TABLE, cores=cores, **options).idata["posterior"] for cores in (1, 2))
    assert one.equals(two)


def test_sweeps_stop_at_the_deadline(sweeping):
    with pytest.warns(ConvergenceWarning, match="max_seconds"):
        fit = MODEL.fit(TABLE, seed=0, draws=100, thin=10_000, max_seconds=1, progress=False)
    assert fit.idata["posterior"].sizes["draw"] < 100
