from dataclasses import replace

import numpy as np
import pytest
from arviz_stats.base import array_stats

from pmprog import ConvergenceWarning, LogisticModel
from pmprog.inference import mixing, symmetry
from pmprog.inference.diagnostics import Diagnostics, diagnose
from pmprog.inference.nuts import Effort
from pmprog.inference.rounds import Draws, sample_until_converged
from pmprog.inference.slots import Slots
from pmprog.model.composition import define
from tests.simulator import Truth

CALM = np.zeros((4, 500), bool)


@pytest.mark.parametrize("length", [4, 9, 100, 101, 500])
def test_rhat_and_ess_are_those_of_arviz(length):
    draws = np.random.default_rng(0).standard_t(3, (4, length, 7))
    draws[0, :, 1] += 1
    draws[0, :, 2] *= 4
    draws[..., 3] = draws[..., 3].cumsum(1)
    draws[:, 1:, 4] -= 0.8 * draws[:, :-1, 4]
    draws[..., 5] = draws[..., 5].round()
    draws[0, :, 6] = 9.0
    for ours, theirs in ((mixing.rhat, array_stats.rhat), (mixing.ess, array_stats.ess)):
        np.testing.assert_allclose(ours(draws), theirs(draws, chain_axis=0, draw_axis=1), rtol=1e-9)


def test_each_criterion_counts():
    good, subjects = np.random.default_rng(0).normal(size=(2, 4, 500, 40))
    apart = good + np.eye(4)[0, :, None, None]
    assert diagnose({"a": good, "unused": good * np.nan}, CALM, subjects).converged
    assert "divergent" in repr(diagnose({"a": good}, ~CALM))
    assert "worst for b" in repr(diagnose({"a": good, "b": apart}, CALM))
    assert "Bulk ESS" in repr(diagnose({"a": good[:, :50]}, CALM))
    assert "A subject's R-hat" in repr(diagnose({"a": good}, CALM, apart))
    assert "5 subjects" in repr(diagnose({"a": good}, ~CALM, subjects[..., :5]))
    assert diagnose({"a": good}, CALM, subjects[..., :5]).converged
    assert not diagnose({"a": good * 0}, CALM).converged


@pytest.mark.parametrize(
    ("subjects", "rhat", "passes"),
    [(1000, 1.051, False), (20_000, 1.06, True), (20_000, 1.07, False), (10**6, 1.09, False)],
)
def test_the_subjects_limit_allows_for_their_number(subjects, rhat, passes):
    assert Diagnostics(1, 999, 0, rhat, n_subjects=subjects).converged == passes


@pytest.mark.parametrize("place", [0, 0.7, 0.75, 0.8, 2])
def test_one_stuck_value_is_seen_among_any_number_of_subjects(place):
    """Near a quartile, the usual R-hat would pass for chance."""
    rng = np.random.default_rng(0)
    population, subjects = {"a": rng.normal(size=(4, 500))}, rng.normal(size=(4, 100, 1001))
    assert diagnose(population, CALM, subjects).converged
    subjects[0, :, 7] = place + 0.1 * subjects[0, :, 7]
    assert not replace(diagnose(population, CALM, subjects), n_subjects=10**6).converged


def scripted(verdicts, **options):
    """Run the loop on numbered draws, and return the efforts that it asked for and what it kept."""
    efforts, verdicts = [], iter(verdicts)

    def draw(effort):
        efforts.append(effort)
        stats = {
            "diverging": np.zeros((1, effort.draws), bool),
            "step_size": np.full((1, effort.draws), min(0.5, effort.max_step)),
            "n_steps": np.ones((1, effort.draws)),
        }
        return Draws({"x": np.full((1, effort.draws), len(efforts))}, stats)

    kept, _ = sample_until_converged(draw, lambda _: next(verdicts), Effort(10, 8), **options)
    return efforts, kept.posterior["x"][0].tolist()


GOOD, SHORT, DIVERGED = Diagnostics(1, 999, 0), Diagnostics(1, 99, 0), Diagnostics(1, 999, 1)


def test_short_chains_are_extended_and_then_thinned():
    efforts, kept = scripted([SHORT, SHORT, GOOD], growth=2)
    assert [(e.draws, e.thin) for e in efforts] == [(8, 1), (8, 1), (8, 2)]
    assert kept == [1] * 4 + [2] * 4 + [3] * 8


def test_a_divergence_restarts_with_smaller_steps():
    efforts, kept = scripted([DIVERGED, GOOD])
    assert efforts[1].target_accept > efforts[0].target_accept
    assert kept == [2] * 8


def test_a_restart_keeps_the_length_that_the_chains_had_needed():
    assert scripted([SHORT, DIVERGED, GOOD])[1] == [3] * 16


def test_repeated_divergences_cut_the_steps_down_to_a_floor():
    efforts, _ = scripted([DIVERGED] * 5 + [GOOD], least_step=0.05)
    assert [e.max_step for e in efforts[1:]] == pytest.approx([0.26, 0.104, 0.05, 0.05, 0.05])


@pytest.mark.parametrize("verdict", [SHORT, DIVERGED, Diagnostics(2, 5, 0)])
def test_the_work_is_bounded(verdict):
    with pytest.warns(ConvergenceWarning):
        efforts, _ = scripted([verdict] * 50)
    assert sum(e.draws * e.thin for e in efforts) <= 64 * 8


def test_switched_labels_are_undone_and_different_partitions_are_not():
    truth, rng = Truth(("gaussian",), 0), np.random.default_rng(0)
    model = define(
        LogisticModel(truth.names, subtypes=2, classic=True).prepare(truth.cohort(20)[0]).spec
    )
    slots = Slots.of(model)

    def verdict(last_chain):
        tau = rng.normal(0, 0.2, (4, 500, 2)) + np.array([[[-4, 4]]] * 3 + [[last_chain]])
        ones = np.ones((4, 500))
        state = {"tau_mean": ones, "tau_std": ones, "xi_std": ones, "subtype_tau": tau}
        flats = slots.pack(state | {"subtype_share": rng.dirichlet([50, 50], (4, 500))}, (4, 500))
        symmetry.align_classes(model, slots, model.mixture, flats)
        return diagnose({"subtype_tau": slots.views(flats)["subtype_tau"]}, CALM)

    assert verdict([4, -4]).converged
    assert not verdict([1, -1]).converged


def test_rare_levels_are_suggested_only_when_an_effect_mixes_badly():
    spec = (
        LogisticModel(["y0"], covariates="group", classic=True).prepare(Truth().cohort(20)[0]).spec
    )

    def verdict(rhat, ess, worst):
        return Diagnostics(rhat, ess, 0, worst=worst, advice=define(spec).advice(worst))

    assert "merge it" in repr(verdict(1.1, 50, "xi_effect"))
    assert "merge it" not in repr(verdict(1.1, 50, "xi_std"))
    assert verdict(1, 999, "xi_effect").converged
