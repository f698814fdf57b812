"""A fit ends: hard features converge, hopeless rounds stop, and time and memory are bounded."""

import itertools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from pmprog import ConvergenceWarning, InputError, LogisticModel, progress
from pmprog.inference import warmup
from pmprog.inference.diagnostics import Diagnostics
from pmprog.inference.nuts import Effort, OutOfTime
from pmprog.inference.posterior import Posterior
from pmprog.inference.rounds import Draws, sample_until_converged
from pmprog.memory import free_bytes
from pmprog.model.composition import define
from pmprog.model.terms.steepness import STEEPEST
from tests.benchmarks.hard_features import STEPS, stepped_cohort
from tests.inference.test_diagnostics import GOOD, scripted
from tests.results.fits import plain_cohort


def steepness(draws):
    return ((draws["g"] + 1) ** 2 / draws["g"] * draws["v0"] * draws["tau_std"]).sel(feature="y3")


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.slow
def test_a_feature_that_never_goes_back_converges(name):
    model, visits = stepped_cohort(name, 0)
    fit = replace(model, classic=True).fit(visits, seed=0, progress=False)
    assert fit.diagnostics.converged
    assert steepness(fit.idata["posterior"]).max() < 1.6 * STEEPEST
    if name == "diagnosis":
        assert steepness(fit.add_prior(40, seed=0)["prior"]).max() < 1.2 * STEEPEST


@pytest.mark.parametrize("name", STEPS)
def test_a_feature_with_noise_has_no_bound(name):
    model, visits = stepped_cohort(name, 0, reverses=True)
    assert not define(model.prepare(visits).spec).log_priors


def test_rounds_stop_once_they_do_not_help():
    with pytest.warns(ConvergenceWarning, match="not helping"):
        assert len(scripted([Diagnostics(1.5, ess, 0) for ess in (7, 7, 9, 8, 8, 8)])[0]) == 4
    assert len(scripted([*(Diagnostics(1.5, ess, 0) for ess in (7, 7, 9, 30)), GOOD])[0]) == 5


def test_a_later_round_that_runs_out_of_time_leaves_the_earlier_draws():
    rounds = itertools.count()

    def draw(effort):
        if next(rounds):
            raise OutOfTime
        return Draws({"x": np.ones((1, 8))}, {"diverging": np.zeros((1, 8), bool)})

    with pytest.warns(ConvergenceWarning, match="max_seconds"):
        kept, _ = sample_until_converged(
            draw, lambda _: Diagnostics(2, 5, 0), Effort(1, 8, deadline=1e30)
        )
    assert kept.posterior["x"].shape == (1, 8)


@pytest.mark.parametrize("options", [{"max_seconds": 1e-6}, {"max_seconds": 1, "tune": 10**6}])
def test_with_no_time_to_sample_the_fit_says_so(options):
    with pytest.warns(ConvergenceWarning, match="max_seconds"):
        fit = LogisticModel(source_dimension=2, classic=True).fit(
            plain_cohort(), seed=0, progress=False, **options
        )
    assert not fit.diagnostics.converged and np.isfinite(fit.summary()["mean"]).all()


@pytest.mark.filterwarnings("ignore::pmprog.ConvergenceWarning")
def test_a_long_first_round_is_cut_short():
    options = {"draws": 10_000, "thin": 50, "cores": 1, "max_seconds": 1.5, "progress": False}
    fit = LogisticModel(source_dimension=2, classic=True).fit(plain_cohort(), seed=0, **options)
    assert (
        4
        <= fit.idata["posterior"].sizes["draw"]
        == fit.idata["sample_stats"].sizes["draw"]
        < 10_000
    )
    assert abs(fit.summary().loc["tau_mean", "median"] - 70) < 10
    with pytest.raises(InputError, match="max_seconds"):
        LogisticModel(classic=True).fit(plain_cohort(), max_seconds=0)
    with pytest.raises(InputError, match="Lower tune"):
        LogisticModel(source_dimension=2, classic=True).fit(
            plain_cohort(), tune=10**12, progress=False
        )


def test_a_long_step_says_once_how_long_it_will_take(monkeypatch, capsys):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=iter([0, 1, 10, 20]).__next__))
    with progress.progress() as step:
        advance = step("Sampling")
        for fraction in (0.01, 0.1, 0.2):
            advance(fraction)
    assert capsys.readouterr().err.split("\n")[:3] == [
        "Sampling",
        "  about 90 s more for this step",
        "",
    ]


def test_a_large_population_finds_as_good_a_start_with_one_curvature(monkeypatch):
    model, visits = LogisticModel(source_dimension=2, classic=True), plain_cohort()
    spec, cohort, *_ = model.prepare(visits)
    calls, spread = [], warmup._spread
    monkeypatch.setattr(warmup, "_spread", lambda *given: calls.append(1) or spread(*given))

    def height():
        posterior = Posterior(define(spec), cohort)
        flat = warmup.first_flat(posterior, model.initial_values(visits))
        warmup.approach(posterior, flat, 1, np.random.default_rng(0))
        return posterior.log_density(np.zeros(posterior.length))[0]

    by_newton = height()
    calls.clear()
    monkeypatch.setattr(warmup, "_MOST_FOR_NEWTON", 0)
    assert height() > by_newton - 5 and len(calls) == 1


@pytest.mark.parametrize(
    ("line", "folder", "names"),
    [
        ("0::/job/step", "", ("memory.max", "memory.current", "inactive_file", "max")),
        (
            "4:memory:/job/step",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file", 2**63),
        ),
    ],
)
def test_free_memory_is_within_the_limit_of_a_container_or_a_job(line, folder, names, tmp_path):
    limit, usage, cache, unlimited = names
    assert free_bytes(tmp_path) > 10**6
    texts = {"proc/self/cgroup": f"1:cpu:/\n{line}\n"}
    for group, most in (("job", 5000), ("job/step", unlimited)):
        files = {limit: most, usage: 3000, "memory.stat": f"anon 1\n{cache} 500"}
        texts |= {f"sys/fs/cgroup/{folder}/{group}/{name}": x for name, x in files.items()}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}")
    assert free_bytes(tmp_path) == 2500
