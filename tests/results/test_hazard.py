"""The default model's hazard: its knots, its link to the features' values, and its ratios."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import pmprog
from pmprog import Event, Feature, InputError, LogisticModel, Prior, Treatment
from pmprog.data.events import Causes, Exposure
from pmprog.model.composition import define
from pmprog.model.knots import with_knots
from pmprog.results.hazard_ratios import hazard_ratios
from pmprog.results.population import Population
from pmprog.results.traits import Traits
from tests import markers
from tests.calibration.hazards import baseline_rise
from tests.report.fits import MARKUP, quick
from tests.results.fits import unjudged
from tests.simulator import Truth

STEP = 0.002
TRUTH = Truth(
    ("score", "linear", "negative_binomial", "ordinal"), hazards=[(-2, 0.1, 0.5), (-3.5, 0, 0)]
)


@cache
def cohort():
    visits = TRUTH.cohort(120, 6)[0]
    visits["dose"] = (visits.groupby("ID").cumcount() // 2 + visits["group"]) % 3
    return visits.assign(LEFT=(visits["EVENT_TIME"] - 0.6).where(visits["group"] == 1))


def prepared(**options):
    features = TRUTH.features | {"y0": Feature(30, 0), "y1": Feature(direction="falls")}
    visits = cohort().eval("y0 = 30 - y0").eval("y1 = -100 * y1")
    return LogisticModel(features, 2, "group", Event(left="LEFT"), **options).prepare(visits)


def made_up(spec, **given):
    """One draw of the population, with every coefficient away from zero."""
    model, rng = define(spec), np.random.default_rng(0)
    values = {
        name: p.start + (not p.positive) * rng.normal(0, 0.3 * p.default.typical[1], p.used.shape)
        for name, p in model.parameters.items()
    }
    values = {
        n: np.where(p.used, given.get(n, values[n]), p.start) for n, p in model.parameters.items()
    }
    value = model.values_at(values)
    values |= {name: value(name) for name in model.derived}
    return Population(spec, {name: x[None] for name, x in values.items()})


def knots_of(times, cause=0):
    times = np.asarray(times, float)
    events = Exposure(0 * times, times, times, np.full(len(times), cause), times > 0)
    return with_knots(Causes(Event(), (1, 2), (True, True)), events)


def test_knots_and_bends_rest_on_enough_events():
    times = np.arange(1.0, 61)
    assert knots_of(times[:19]).knots == () and knots_of(times[:20]).knots == (10.5,)
    assert knots_of(times).knots == (10.5, 30.5, 50.5)
    assert knots_of(times, 1 * (times % 2 == 0)).bent == (True, True)
    assert knots_of(times, 1 * (times % 3 == 0)).bent == (True, False)
    assert knots_of(times, -1).knots == knots_of(np.ones(60)).knots == ()
    # A knot in the first or second third would give away the one time that differs there.
    assert knots_of([0.7, *[1] * 19, *times[20:]]).knots == (pytest.approx(9.157, abs=1e-3), 45.5)


def test_the_classic_model_and_a_prior_on_the_stage_keep_the_hazard_on_the_stage():
    classic, own = prepared(classic=True).spec, prepared(priors={"hazard_rt": Prior("Normal")}).spec
    assert {"hazard_value", "hazard_bend"}.isdisjoint(define(classic).variables)
    assert {"hazard_rt", "hazard_bend"} <= define(own).parameters.keys()
    for spec in (classic, own):
        with pytest.raises(InputError, match="follows the stage"):
            hazard_ratios(made_up(spec), 0.95)


@pytest.mark.parametrize("treated", [False, True])
def test_the_hazard_is_the_baseline_times_the_ratios_of_the_current_logits(treated):
    treatment = Treatment("dose", "slowing", hazard=True) if treated else None
    spec, arrays, *_ = prepared(treatment=treatment, feature_speeds=True)
    population, arrays = made_up(spec, speed_ratio=0.7), arrays.take(np.arange(25))
    p, events = {n: x[0] for n, x in population.values.items()}, arrays.events
    drawn = population.new_subjects(arrays.x, events.entry, np.random.default_rng(0))[0].values
    traits = Traits.of(spec, arrays, {n: drawn[n] for n in population.model.traits})
    assert len(spec.causes.knots) == 3 and (events.left < events.end).any()

    time = events.entry + np.arange(STEP / 2, 7, STEP)[:, None]
    knots, centre = np.array(spec.causes.knots), spec.timing.centre
    log = p["hazard_log_rate"] + p["hazard_time"] * (time[..., None] - centre)
    log += (np.abs(time[..., None] - knots) - np.abs(centre - knots)) / 2 @ p["hazard_bend"].T
    log += p["hazard_xi"] * traits.xi.T + arrays.x @ p["hazard_effect"].T
    log += p["hazard_entry"] * (events.entry - spec.timing.entry_mean)[:, None]
    if treated:
        log += traits.dosing.dose_at(time) @ p["hazard_treatment"].T
    for k, outcome in enumerate(spec.outcomes):
        intercept = p["g"][k] if outcome.linear else -np.log(p["g"][k])
        logit = population.predict(k, traits, time).logit - intercept
        log += logit[..., None] * p["hazard_value"][:, k]
    areas = STEP * np.exp(log).cumsum(0)

    hazard = population.hazard(traits)
    found = hazard.cumulative(events.entry, events.entry + 7)
    np.testing.assert_allclose(found[0], areas[-1], rtol=1e-3)
    halfway = hazard.time_at(events.entry, areas[[len(areas) // 2]])
    np.testing.assert_allclose(halfway[0] - events.entry[:, None], 3.5, atol=0.01)

    free, subject = np.exp(-areas.sum(-1)), np.arange(len(arrays))
    density = free * np.exp(log[:, subject, events.cause])
    at_end = np.abs(time - events.end).argmin(0), subject
    between = STEP * (density * (events.left < time) * (time < events.end)).sum(0)
    expected = np.where(events.left < events.end, between, density[at_end])
    expected = np.where(events.cause < 0, free[at_end], expected)
    model = population.model
    data = {x.detail.name: read(arrays) for x, read in model.subject_data.items()}
    found = model.evaluator(population.values | traits.values | data)(model.likelihoods["event"])
    np.testing.assert_allclose(found.array.ravel(), np.log(expected), atol=0.05)


def test_ratios_are_in_each_features_own_units():
    spec = prepared().spec
    population = made_up(spec, bend_raw=0.0)
    on_logits = population.values["hazard_value"][0]
    table = hazard_ratios(population, 0.95, {"y0": 24, "y2": 5}, {"y1": -10})
    a_unit = [-1 / (30 * 0.2 * 0.8), 10 / cohort()["y1"].mul(100).std(), 1 / 5]
    found = np.log(table["median"].unstack().to_numpy())
    np.testing.assert_allclose(found[:, :3], on_logits[:, :3] * a_unit, rtol=2e-3)
    assert (np.sign(found[:, 3]) == np.sign(on_logits[:, 3])).all()
    last = cohort().groupby("ID").last()
    assert table.loc[(1, "y3"), "at"] == pytest.approx(last.query("EVENT_BOOL == 1")["y3"].mean())


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"at": {"y0": 31}}, "never reaches 31"),
        ({"at": 24}, "dict of numbers"),
        ({"per": {"y0": "one"}}, "finite number"),
        ({"per": {"MMSE": 1}}, "not a feature"),
    ],
)
def test_a_bad_level_or_amount_is_named(given, message):
    with pytest.raises(InputError, match=message):
        hazard_ratios(made_up(prepared().spec), 0.95, **given)


@cache
def fitted():
    features = markers.FEATURES | {"marker": replace(markers.FEATURES["marker"], label=MARKUP)}
    model = LogisticModel(features, event=Event(), without=["scatter", "drift", "shape"])
    return unjudged(quick(model, markers.cohort(0, baseline="peak")[0]))


def test_a_markers_ratio_and_a_peak_in_the_baseline_are_found():
    ratios = np.log(fitted().hazard_ratios().loc[1, ["lower", "upper"]])
    assert 0.03 < ratios.loc["marker", "lower"] < markers.LOG_RATIO < ratios.loc["marker", "upper"]
    for name, cox in markers.cohort(0, baseline="peak")[1].items():
        assert ratios.loc[name, "lower"] < cox < ratios.loc[name, "upper"]
    assert np.quantile(baseline_rise(fitted()), 0.05) > 0


def test_a_published_model_has_the_same_ratios_and_events(tmp_path):
    fitted().publish(tmp_path / "model.nc")
    published = pmprog.load(tmp_path / "model.nc")
    pd.testing.assert_frame_equal(published.hazard_ratios(), fitted().hazard_ratios())
    pd.testing.assert_frame_equal(published.simulate(50, seed=0), fitted().simulate(50, seed=0))
    published.report(path := tmp_path / "report.html")
    text = path.read_text("utf-8")
    assert "Cause 1: &lt;img" in text and MARKUP not in text and "with knots at" in text
