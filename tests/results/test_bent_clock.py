"""Forecasts, crossing times and survival under changing doses, beside sums over a fine grid."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from pmprog import Event, Feature, InputError, LogisticModel, Treatment
from pmprog.model.composition import define
from pmprog.results.fit import Results
from pmprog.results.leaspy_export import to_leaspy
from pmprog.results.population import Population
from pmprog.results.simulation import simulate
from pmprog.results.subjects import Subjects
from pmprog.results.traits import Traits

RATIO, RELIEF, DIRECT, XI, TAU, N = 0.6, 0.5, -0.4, 0.2, 72.0, 12
DOSES = [0, 0, 1, 2, 0, 1]
STEP = 1e-4
GRID = np.arange(70 + STEP / 2, 100, STEP)


@pytest.fixture(scope="module")
def people():
    """Subjects with the same known traits and doses, whose events are at 75.3, 75.4, ..."""
    time = np.tile(70.0 + np.arange(6), N)
    visits = pd.DataFrame({"ID": np.repeat(np.arange(N), 6), "TIME": time, "dose": DOSES * N})
    visits["y"] = expit(0.3 * (time - 72) + np.random.default_rng(0).normal(0, 0.1, len(time)))
    visits = visits.assign(EVENT_TIME=75.3 + visits["ID"] / 10, EVENT_BOOL=visits["ID"] % 2)
    treatment = Treatment("dose", "both", hazard=True)
    model = LogisticModel({"y": Feature()}, event=Event(), treatment=treatment, classic=True)
    spec, cohort, _, anchors = model.prepare(visits)
    values = {"tau_mean": TAU, "tau_std": 1e-9, "xi_std": 1e-9, "g": [1.0], "v0": [0.3 / 4]}
    values |= {"noise_std": [0.05], "speed_ratio": [RATIO], "relief": [[RELIEF]]}
    values |= {"hazard_log_rate": [-2.5], "hazard_time": [0.05], "hazard_rt": [0.3]}
    values |= {"hazard_xi": [0.0], "hazard_treatment": [[DIRECT]]}
    population = Population(spec, {name: np.array([x]) for name, x in values.items()})
    traits = Traits.of(spec, cohort, {"xi": np.full((1, N), XI), "tau": np.full((1, N), TAU)})
    return Subjects(population, cohort, traits, anchors)


def truth(later=(), doses=DOSES, xi=XI):
    """On the grid: `rt`, the curve and the hazard. `later` has more (time, dose) rows."""
    ends, given = np.array([*zip(70 + np.arange(6), doses, strict=True), *later]).T
    dose = given[np.minimum(np.searchsorted(ends, GRID), len(ends) - 1)]
    rt = np.exp(xi) * (70 - TAU + STEP * np.cumsum(1 + (RATIO - 1) * dose))
    hazard = np.exp(-2.5 + 0.05 * (GRID - 72.5) + 0.3 * rt + DIRECT * dose)
    return rt, expit(0.3 * rt - RELIEF * dose), hazard


def at(values, times):
    return values[np.searchsorted(GRID, times) - 1]


def rows(times, **columns):
    return pd.DataFrame({"ID": "0", "TIME": times, **columns})


@pytest.mark.parametrize("doses", [None, [0, 0, 0], [2, 0, 0.5]])
def test_curves_and_survival_follow_the_doses(people, doses):
    times = [76.5, 78.0, 81.0]
    table = rows(times, **({"dose": doses} if doses else {}))[::-1]
    _, curve, hazard = truth(list(zip(times, doses, strict=True)) if doses else ())
    assert people.estimate(table)["mean"][::-1].tolist() == pytest.approx(at(curve, times), 1e-4)
    survival = np.exp(-STEP * np.cumsum(hazard * (GRID > 75.3)))
    found = people.survival(table)["probability"][::-1].tolist()
    assert found == pytest.approx(at(survival, times), 1e-3)


def test_the_past_is_as_recorded_unless_it_is_asked_for_untreated(people):
    times = [70.5, 71.5, 72.0, 72.5, 74.0]
    assert people.estimate(rows(times))["mean"].tolist() == pytest.approx(
        at(truth()[1], times), 1e-4
    )
    never = pytest.approx(at(truth(doses=[0] * 6)[1], times), 1e-4)
    assert people.untreated().estimate(rows(times))["mean"].tolist() == never
    assert people.untreated().estimate(rows(times, dose=0))["mean"].tolist() == never


@pytest.mark.parametrize("level", [0.3, 0.45, 0.5, 0.6, 0.8])
def test_crossing_is_untreated_unless_the_bent_clock_is_asked_for(people, level):
    rt = np.log(level / (1 - level)) / 0.3
    untreated = TAU + rt * np.exp(-XI)
    table = people.crossing("y", level)
    assert table["median"].iloc[0] == pytest.approx(untreated)
    assert table.attrs["course"] == "untreated"
    bent = min(untreated, 70) if level == 0.3 else GRID[np.argmax(truth()[0] >= rt)]
    found = people.crossing("y", level, treated=True)["median"].iloc[0]
    assert found == pytest.approx(bent, abs=1e-3)


def test_disease_age_is_on_the_bent_clock(people):
    age = people.summary()["disease_age"].iloc[0]
    assert age == pytest.approx(TAU + at(truth()[0], 75), abs=1e-3)


def test_the_events_likelihood_follows_the_doses(people):
    model, cohort = define(people.population.spec), people.cohort
    data = {x.detail.name: read(cohort) for x, read in model.subject_data.items()}
    evaluate = model.evaluator(people.population.values | people.traits.values | data)
    hazard, end = truth()[2], cohort.events.end
    expected = (cohort.events.cause == 0) * np.log(at(hazard, end)) - at(
        STEP * hazard.cumsum(), end
    )
    found = evaluate(model.likelihoods["event"]).array.ravel()
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_simulated_events_follow_the_simulated_doses(people):
    visits, _ = simulate(people.population, 6000, np.random.default_rng(0), np.arange(6.0))
    own = visits.groupby("ID").agg(
        dose=("dose", "last"), event=("EVENT_BOOL", "first"), n=("TIME", "size")
    )
    for dose, group in own[own["n"] > 1].groupby("dose"):
        hazard = truth(doses=[0] + [dose] * 5, xi=0)[2]
        chance = -np.expm1(-STEP * hazard[(GRID > 71) & (GRID < 75.5)].sum())
        assert group["event"].mean() == pytest.approx(chance, abs=4 * np.sqrt(0.25 / len(group)))
    assert own["dose"].nunique() == 3


def test_event_times_invert_the_cumulative_hazard(people):
    areas = np.linspace(0.01, 2, N)
    found = people.population.hazard(people.traits).time_at(np.full(N, 70.0), areas[None, :, None])
    expected = GRID[np.searchsorted(STEP * truth()[2].cumsum(), areas)]
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (rows([76, 77], dose=[1, -1]), "-1 for subject '0' at time 77"),
        (rows([76, 77], dose=[1, np.nan]), "empty for subject '0' at time 77"),
        (rows([76, 76], dose=[1, 0]), "two values for subject '0' at time 76"),
    ],
)
def test_a_bad_dose_to_forecast_at_is_named(people, table, message):
    with pytest.raises(InputError, match=message):
        people.forecast(table)


def test_leaspy_cannot_take_a_treatment(people, tmp_path):
    with pytest.raises(InputError, match="a treatment"):
        to_leaspy(Results(people.population.spec, {}, None), tmp_path / "model.json")
