"""Nothing in a published file rests on fewer than five subjects. All cohorts are simulated."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pmprog
from pmprog import Event, Feature, InputError, LogisticModel, Prior, Term
from pmprog.results import files
from pmprog.results.publishing import published_spec, refusal
from tests.report.fits import quick
from tests.simulator import Truth

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FEATURES = {"y0": Feature(), "y1": Feature(direction="rises")}
DOSE = Term(
    "dose",
    parameters={"gain": Prior("Normal")},
    columns=["c"],
    logit=lambda logit, gain, c: logit - gain * c,
)


def cohort(n=60, seed=0):
    visits = Truth(("gaussian", "linear"), seed=seed).cohort(n, 4)[0]
    return visits.assign(i=visits["ID"].factorize()[0], visit=visits.groupby("ID").cumcount())


def reason(visits, **options):
    spec, arrays, *_ = LogisticModel(FEATURES, classic=True, **options).prepare(visits)
    return refusal(spec, arrays)


def sites(v, few):
    return np.where(few, "a rare", np.where(v["i"] % 2, "north", "south"))


# Each makes something rest on the subjects `few`: new columns, model options, and what is named.
CASES = {
    "a feature's level": (lambda v, few: {"y0": v["y0"].where(few)}, {}, "level of 'y0'"),
    "a feature's slope": (
        lambda v, few: {"y0": v["y0"].where(few | (v["visit"] == 0))},
        {},
        "slope of 'y0'",
    ),
    "a feature that is mostly zero": (
        lambda v, few: {"y1": (1.3 + v["visit"]) * few},
        {},
        "level of 'y1'",
    ),
    "a covariate that is mostly zero": (
        lambda v, few: {"c": v["noise"] * few},
        {"covariates": "c"},
        "spread of 'c'",
    ),
    "outliers behind a logarithm": (
        lambda v, few: {"c": v["noise"] * (1 + 100 * few)},
        {"covariates": "log(c)"},
        "spread of 'c'",
    ),
    "a level": (lambda v, few: {"c": sites(v, few)}, {"covariates": "c"}, "'a rare' of 'c'"),
    "a yes": (lambda v, few: {"c": 1 * ~few}, {"covariates": "c"}, "level 0 of 'c'"),
    "a cell of an interaction": (
        lambda v, few: {"a": 1 * (few | (v["i"] > 40)), "b": 1 * (v["i"] < 20)},
        {"covariates": "a * b"},
        "effect of 'a * b'",
    ),
    "a difference of columns": (
        lambda v, few: {"c": v["noise"] + 3 * few},
        {"covariates": "noise + c"},
        "effect of 'noise + c'",
    ),
    "a site's values of a feature": (
        lambda v, few: {"c": 1 * (v["i"] < 30), "y0": v["y0"].where(few | (v["i"] >= 30))},
        {"covariates": "c"},
        "on 'y0'",
    ),
    "a term's column": (
        lambda v, few: {"c": v["visit"] * few},
        {"terms": [DOSE]},
        "of 'c' on 'y0'",
    ),
    "a cause": (
        lambda v, few: {
            "EVENT_TIME": v.groupby("ID")["TIME"].transform("max") + 0.5,
            "EVENT_BOOL": np.where(few, 2, v["i"] % 2),
        },
        {"event": Event()},
        "event 2",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_up_to_four_subjects_are_refused_and_five_are_not(case):
    columns, options, named = CASES[case]
    visits = cohort()
    found = {
        k: reason(visits.assign(**columns(visits, visits["i"] < k)), **options)
        for k in (1, 2, 4, 5)
    }
    assert found.pop(5) is None
    for k, text in found.items():
        assert f"{named} rests on {k} subject(s)" in text


@pytest.mark.parametrize("n", [20, 40, 300])
def test_an_ordinary_cohort_can_be_published(n):
    for seed in range(5):
        visits = cohort(n, seed)
        visits = visits.assign(sex=visits["i"] % 2, y1=np.exp(3 * visits["y1"]))
        assert reason(visits, covariates="sex + noise") is None


def numbers(spec):
    found = []
    json.loads(json.dumps(spec.to_json()), parse_float=lambda text: found.append(float(text)))
    return np.array(found)


def published(visits, **options):
    spec, arrays, *_ = LogisticModel(FEATURES, classic=True, **options).prepare(visits)
    return None if refusal(spec, arrays) else published_spec(spec, arrays)


def test_no_number_follows_one_subject_in_small_and_lopsided_cohorts():
    """Moving a subject may move a mean by a fifth as much, and nothing by more."""
    rng, outcomes = np.random.default_rng(0), []
    for seed in range(60):
        n = rng.choice([3, 5, 7, 12, 30])
        visits = cohort(n, seed)
        measured, followed, dosed = (visits["i"] < k for k in rng.integers(2, 12, 3))
        visits = visits.assign(
            y0=visits["y0"].where(measured & (followed | (visits["visit"] == 0))).clip(0.2, 0.8),
            c=visits["noise"] * dosed,
        )
        visits[["y0", "y1"]] += np.outer(visits["visit"], [1e-3, 0.1])
        options = {"covariates": "c"} if seed % 2 else {}
        outcomes.append(before := published(visits, **options))
        if before is None:
            continue
        assert not np.isin(numbers(before), visits[["TIME", "y0", "y1", "noise"]]).any()
        own = 1e-4 * (visits["i"] == 0)
        after = published(visits.assign(y0=visits["y0"] + own, c=visits["c"] + own), **options)
        levels = [1 / (1 + np.exp(spec.centres["log_g_mean"][0])) for spec in (before, after)]
        assert abs(np.diff(levels)) <= 1.001e-4 / 5
        if options:
            assert (visits.groupby("ID")["c"].first() > 0).sum() >= 5
            assert abs(after.covariates.mean[0] - before.covariates.mean[0]) <= 1.001e-4 / 5
    assert 10 < outcomes.count(None) < 50


def test_ranges_and_signs_do_not_show_an_extreme_subject():
    visits = cohort()

    def with_one(value, time, dose):
        one = visits["i"] == 0
        changed = {"y1": visits["y1"] + value * one, "TIME": visits["TIME"] + time * one}
        table = visits.assign(**changed, c=visits["noise"].mask(one, dose))
        spec = published(table, covariates="c")
        source = {k: v for k, v in spec.covariates.sources["c"].items() if k not in ("mean", "sd")}
        return spec.timing.seen, spec.outcomes[1].seen, source

    assert with_one(1, 30, 20) == with_one(3, 60, 0) == with_one(2, 45, -10.5)


def test_the_entry_times_of_two_who_came_late_are_not_in_the_file(tmp_path):
    visits = cohort()
    visits["TIME"] = visits["visit"] + visits["i"].map({0: 0.37, 1: 0.81}).fillna(0)
    table = pmprog.read_visits(visits, where={"ID": visits["ID"].unique().tolist()})
    quick(LogisticModel(FEATURES, classic=True), table).publish(path := tmp_path / "model.nc")
    groups, _, settings = files.read_tree(path)
    timing = settings["spec"]["timing"]
    assert (timing["entry_mean"], timing["entry_sd"]) == (0, 0) and "arrival" not in groups
    assert b"s000" not in path.read_bytes()
    assert len(pmprog.load(path).simulate(3, seed=0))


def test_a_subtype_of_three_is_refused(tmp_path, monkeypatch):
    fit = quick(LogisticModel(FEATURES, subtypes=2, classic=True), cohort())

    def with_members(k):
        chances = pd.DataFrame(np.eye(2)[1 * (np.arange(60) < k)])
        monkeypatch.setattr(type(fit.subjects), "subtype_probabilities", lambda _: chances)
        return refusal(fit.spec, fit.cohort, fit.subjects)

    assert with_members(0) is None and with_members(5) is None
    assert "Subtype 1 rests on 3" in with_members(3)
    with pytest.raises(InputError, match="fewer subtypes"):
        fit.publish(tmp_path / "model.nc")
    assert not list(tmp_path.iterdir())


def test_a_fit_that_an_earlier_release_described_is_held_to_the_rule():
    visits = cohort()
    visits["c"] = visits["noise"] * (visits["i"] < 2)
    spec, arrays, *_ = LogisticModel(FEATURES, covariates="log(c + 1)", classic=True).prepare(
        visits
    )
    source = {
        k: v for k, v in spec.covariates.sources["c"].items() if k not in ("subjects", "shared")
    }
    spec = replace(spec, covariates=replace(spec.covariates, sources={"c": source}))
    assert "spread of 'c' rests on 2" in refusal(spec, arrays)


def test_a_leaspy_file_is_held_to_the_rule(tmp_path):
    visits = Truth(("gaussian",) * 2).cohort(30, 4)[0]
    visits["y0"] = visits["y0"].where(visits["ID"] == "s00000")
    with pytest.raises(InputError, match="level of 'y0' rests on 1"):
        quick(LogisticModel(["y0", "y1"], classic=True), visits).to_leaspy(tmp_path / "model.json")
