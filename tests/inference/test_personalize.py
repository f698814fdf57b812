"""New subjects' posteriors against brute force."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logsumexp

from pmprog import ConvergenceWarning, LogisticModel
from pmprog.inference import frames, personalize
from pmprog.inference.walks import Steps
from tests.calibration.subjects import coverage
from tests.simulator import Truth

TRUTH = Truth(("gaussian",) * 3, noise_std=0.08)
SUBJECTS = {
    "one visit": [(70, 0.3, 0.5, 0.4)],
    "three visits": [(66, 0.2, 0.3, 0.2), (68, 0.35, 0.45, 0.3), (70, 0.5, 0.6, 0.5)],
    "at the floor": [(62, 0, 0, 0), (63, 0, 0, 0), (64, 0, 0, 0)],
    "at the ceiling": [(80, 1, 1, 1), (82, 1, 1, 1)],
    "one feature": [(70, 0.4, np.nan, np.nan), (72, 0.7, np.nan, np.nan)],
    "no values": [(70, np.nan, np.nan, np.nan)],
}
TABLE = pd.DataFrame(
    [(name, *row) for name, rows in SUBJECTS.items() for row in rows],
    columns=["ID", "TIME", *TRUTH.names],
)


@pytest.fixture(scope="module")
def fit():
    return LogisticModel(TRUTH.names, 1, classic=True).fit(
        TRUTH.cohort(150)[0], seed=0, progress=False
    )


def brute_force(fit, rows, draws=500, samples=12_000):
    """Means of xi, tau and their squares, and the evidence, by sampling from the prior."""
    rng, moments, evidence = np.random.default_rng(0), [], []
    for d in np.linspace(0, len(fit.population) - 1, draws).astype(int):
        p = {name: values[d] for name, values in fit.population.values.items()}
        xi, tau = (
            rng.normal(0, p["xi_std"], samples),
            rng.normal(p["tau_mean"], p["tau_std"], samples),
        )
        shifts, log_weights = rng.normal(size=(samples, 1)) @ p["mixing_matrix"], np.zeros(samples)
        v0 = p["v0"] * rng.lognormal(0, p["zeta_std"], shifts.shape) if "zeta_std" in p else p["v0"]
        for time, *y in rows:
            rt = (np.exp(xi) * (time - tau))[:, None]
            mean = expit((p["g"] + 1) ** 2 / p["g"] * (rt * v0 + shifts) - np.log(p["g"]))
            log_weights += np.nansum(
                -0.5 * ((y - mean) / p["noise_std"]) ** 2
                - np.log(p["noise_std"] * np.sqrt(2 * np.pi)),
                1,
            )
        evidence.append(logsumexp(log_weights) - np.log(samples))
        moments.append(
            np.average([xi, tau, xi**2, tau**2], 1, np.exp(log_weights - log_weights.max()))
        )
    mean, square = np.mean(moments, 0).reshape(2, 2)
    return mean, np.sqrt(square - mean**2), logsumexp(evidence) - np.log(draws)


def assert_agrees_with_brute_force(fit, name):
    people = fit.personalize(TABLE, seed=0, draws=8000)
    draws = people.draws.sel(subject=name)[["xi", "tau"]].to_dataarray()
    mean, sd, evidence = brute_force(fit, SUBJECTS[name])
    assert (np.abs(draws.mean("draw") - mean) < 0.08 * sd).all()
    np.testing.assert_allclose(draws.std("draw"), sd, rtol=0.05)
    assert people.quality["log_evidence"][people.ids.get_loc(name)] == pytest.approx(
        evidence, abs=0.1
    )


@pytest.mark.parametrize("name", SUBJECTS)
def test_agrees_with_importance_sampling_from_the_prior(fit, name):
    assert_agrees_with_brute_force(fit, name)


@pytest.mark.filterwarnings("ignore:The draws of")  # its attempts are too few for others
def test_gradient_steps_agree_with_it_when_features_have_their_own_speeds(monkeypatch):
    table = replace(TRUTH, zeta_std=0.5).cohort(150)[0]
    fit = LogisticModel(TRUTH.names, 1, feature_speeds=True, classic=True).fit(
        table, seed=0, progress=False
    )
    monkeypatch.setattr(personalize, "ENOUGH", 1.01)  # everyone takes the second attempt
    monkeypatch.setattr(personalize, "_ATTEMPTS", (Steps(1, 6.0, 0), Steps(1, 6.0, 4)))
    assert_agrees_with_brute_force(fit, "three visits")


@pytest.mark.filterwarnings("ignore:The draws of")
def test_fitted_proposals_serve_nearly_everyone_at_the_first_attempt(fit, monkeypatch):
    monkeypatch.setattr(personalize, "_ATTEMPTS", personalize._ATTEMPTS[:1])
    ess = fit.personalize(TRUTH.cohort(60, 10, seed=3)[0], seed=0).quality["ess"]
    assert np.median(ess) > 950 and (ess >= 700).mean() > 0.95


def test_an_answer_does_not_depend_on_who_else_is_in_the_table(fit):
    others = pd.concat([TRUTH.cohort(200, seed=5)[0][TABLE.columns], TABLE])
    alone, together = (
        fit.personalize(table, seed=1).draws["tau"].sel(subject="three visits")
        for table in (TABLE[TABLE["ID"] == "three visits"], others)
    )
    assert abs(alone.mean() - together.mean()) < 0.2 * alone.std()
    assert float(together.std()) == pytest.approx(float(alone.std()), rel=0.15)


def test_an_awkward_subject_gets_more_work_and_is_never_quietly_wrong(fit, monkeypatch):
    time = np.arange(60.0, 72)
    step = pd.DataFrame(
        {"ID": "step", "TIME": time, **dict.fromkeys(TRUTH.names, 1.0 * (time > 65))}
    )
    table = pd.concat([step, step.assign(ID="zigzag", y0=time % 2, y1=1 - time % 2), TABLE])
    with warnings.catch_warnings(record=True, action="always") as caught:
        summary = fit.personalize(table, seed=0).summary()
    assert summary["ess"].drop("step").min() >= 700
    assert summary.loc["step", "ess"] >= 350 or "'step'" in str(caught[0].message)
    assert list(summary.index[summary["unlikely"]]) == ["step", "zigzag"]

    monkeypatch.setattr(personalize, "_ATTEMPTS", personalize._ATTEMPTS[:1])
    monkeypatch.setattr(frames, "_MOST_TRAITS", 0)  # so that the proposals are not fitted
    with pytest.warns(ConvergenceWarning, match="unreliable"):
        assert fit.personalize(step, seed=0).quality["ess"] < summary.loc["step", "ess"]


@pytest.mark.parametrize("visits", [1, 5])
def test_intervals_cover_new_subjects(fit, visits):
    found = coverage(fit, TRUTH, 400, visits, seed=1)
    assert found["forecast 90%"] == pytest.approx(0.9, abs=0.03)
    assert found["forecast 50%"] == pytest.approx(0.5, abs=0.05)
    assert found["crossing"] == pytest.approx(0.9, abs=0.05)
