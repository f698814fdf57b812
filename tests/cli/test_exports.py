"""Small exports in the shapes of real studies give their known results, by flags and in Python."""

import shlex

import pandas as pd
import pytest

import pmprog
from pmprog import Event, Feature
from pmprog.results.description import describe_text
from tests.outside import outside

MMSE = {"MMSE": Feature(30, 0)}
BOTH = MMSE | {"FAQ": Feature(0, 30)}
ADNI = {"id": "RID", "time": "EXAMDATE", "baseline_age": "AGE", "missing": [-4, -1]}
NACC = {"id": "NACCID", "time": "NACCFDYS", "time_unit": "days", "baseline_age": "NACCAGEB"}
PPMI = {"id": "PATNO", "time": "INFODT", "birth_date": "BIRTHDT"}
PROACT = {"id": "subject_id", "time": "ALSFRS_Delta", "time_unit": "days"}
DAYS = {"time": "day", "time_unit": "days"}
UPDRS, ALSFRS = {"NP3TOT": Feature(0, 132)}, {"ALSFRS_R_Total": Feature(48, 0)}
TESTS = {"ANIMALS": Feature(direction="falls"), "TRAILB": Feature(direction="rises")}
DEATHS = {"time": "date", "birth_date": "born"}
STAGES = ["CN", "MCI", "Dementia"]
TWO_SCORES = "Visits: 16", "16 23.062 16 29", "16 9.625 3 19", "same time: 16"

# The file, the reader's options, the features, any event, and what `check` must print.
READ = [
    ("birthyear", {"time": "date", "birth_date": "BIRTHYR"}, MMSE, None, ["Visits: 32"]),
    ("proact", PROACT | {"origin": "Onset_Delta"}, ALSFRS, None, ["Onset_Delta, from 0.9774"]),
    (
        "nacc",
        {"id": "NACCID", "time": ["VISITYR", "VISITMO", "VISITDAY"], "baseline_age": "NACCAGEB"}
        | {"missing": {"NACCMMSE": [-4, 88, 96]}},
        {"NACCMMSE": Feature(30, 0)},
        None,
        ["Visits: 32", "from 80 to 95.9979", "29 22.552"],
    ),
    (
        "nacc",
        NACC | {"missing": {"ANIMALS": [95, 96], "TRAILB": [995, 996]}},
        TESTS,
        None,
        ["30 18.267 12 22", "30 127.57 80 201"],
    ),
    *(
        ("deathdate", DEATHS, MMSE, event, ["3 events, terminal", "at their last visit: 5"])
        for event in (Event("death_date", "died"), Event("death_date", None))
    ),
    ("cnsr", {}, MMSE, Event("end", "CNSR", censored=1), ["3 events, terminal"]),
    ("status12", {}, MMSE, Event("end", "status", censored=1), ["3 events, terminal"]),
    (
        "textfeature",
        {},
        {"falls": Feature(0, 1), "DX": Feature(levels=STAGES)},
        None,
        ["bernoulli No < Yes 32 0.4375", "ordinal CN < MCI < Dementia 32 1 0 2"],
    ),
    ("tall", DAYS | {"baseline_age": "age0", "tall": ["PARAMCD", "AVAL"]}, BOTH, None, TWO_SCORES),
    ("complementary", {}, BOTH, None, TWO_SCORES),
    (
        "ppmi_visits",
        PPMI | {"subjects": "ppmi_demo.csv", "date_format": "%m/%Y"},
        UPDRS,
        None,
        ["Visits: 32", "from 64.9993 to 80.9993", "32 28.75 15 48", "PDSTATE, NHY feature"],
    ),
    ("wide", {"time": "age", "wide": True}, MMSE, None, ["from 65 to 81", "32 22.406 16 29"]),
    (
        "adni_noage",
        ADNI | {"missing_covariates": "drop"},
        MMSE,
        None,
        ["Subjects: 7", "Visits: 28", "27 22 16 29", "no age or origin: 1", "no age or origin: 4"],
    ),
    ("adni_nodate", ADNI, MMSE, None, ["Visits: 31", "30 22.267 16 29", "having no time: 1"]),
    ("prorated", {}, {"ADAS": Feature(0, 70)}, None, ["32 18.88 5 38"]),
    ("oasis", DAYS | {"baseline_age": "Age"}, MMSE, None, ["Visits: 32", "32 22.406 16 29"]),
    ("oasis", {"time": "Age"}, MMSE, None, ["Visits: 31", "counted once: 1"]),
    (
        "ppmi_onoff",
        PPMI | {"where": {"PDSTATE": ["OFF"]}},
        UPDRS,
        None,
        ["Subjects: 5", "20 27.4 15 42", "by where: 15"],
    ),
    ("ppmi_onoff", PPMI | {"where": {"PDSTATE": ["ON"]}}, UPDRS, None, ["15 21.4 10 34"]),
    ("replicates", PROACT, ALSFRS, None, ["33 34.97 22 44", "repeated measurement: 1"]),
]
REFUSED = [
    ("tall", DAYS | {"baseline_age": "age0"}, BOTH, None, "tall=('PARAMCD', 'AVAL')"),
    ("wide", {"time": "age"}, MMSE, None, "wide=True"),
    ("ppmi_visits", PPMI, UPDRS, None, "subjects="),
    ("ppmi_onoff", PPMI, UPDRS, None, "where={'PDSTATE'"),
    ("adni_noage", ADNI, MMSE, None, "missing_covariates='drop'"),
    ("proact", PROACT | {"baseline_age": "Onset_Delta"}, ALSFRS, None, "origin="),
    ("cnsr", {}, MMSE, Event("end", "CNSR"), "censored="),
    ("status12", {}, MMSE, Event("end", "status"), "censored="),
    ("nacc", NACC, TESTS, None, "missing=[95, 96]"),
    ("nacc", NACC, {"TRAILB": TESTS["TRAILB"]}, None, "missing=[995, 996]"),
    (
        "axis_age",
        {"time": "years", "baseline_age": "age0"},
        MMSE,
        Event("age_at_end", "died"),
        "'S01' has 'age_at_end' at 145.38",
    ),
]


def case(name):
    return outside(f"../cases/{name}.csv")


def command(name, options, features, event):
    def joined(value):
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)

    words = ["check", str(case(name))]
    for key, value in options.items():
        flag = f"--{key.replace('_', '-')}"
        if isinstance(value, dict):
            words += [f"{flag}={column}={joined(values)}" for column, values in value.items()]
        else:
            words.append(flag if value is True else f"{flag}={joined(value)}")
    for column, x in features.items():
        words.append(
            f"--feature={column}={joined(x.levels or x.direction or f'{x.best}:{x.worst}')}"
        )
    if event:
        words.append(f"--event={joined(event.columns)}")
        words += [f"--censored={event.censored}"] if event.censored else []
    return shlex.join(words)


def in_python(name, options, features, event):
    visits = pmprog.read_visits(case(name), **options)
    return describe_text(*pmprog.LogisticModel(features, event=event).prepare(visits)[:3])


@pytest.fixture(autouse=True)
def _beside_the_cases(_in_a_folder_with_visits, monkeypatch):
    monkeypatch.chdir(case("wide").parent)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("given", READ, ids=lambda given: given[0])
def test_an_export_is_read(given, run):
    *call, expected = given
    result = run(command(*call))
    assert (result.status, result.err) == (0, "")
    for printed in result.out, in_python(*call):
        assert [text for text in expected if text not in " ".join(printed.split())] == []


@pytest.mark.filterwarnings("ignore:Column .* tells apart")
@pytest.mark.parametrize("given", REFUSED, ids=lambda given: given[0])
def test_an_export_that_needs_an_option_names_it(given, run):
    *call, cause = given
    assert run(command(*call)).refused(cause)
    with pytest.raises(pmprog.InputError) as refusal:
        in_python(*call)
    assert cause in str(refusal.value)


def test_first_visits_are_at_the_right_ages():
    born = pmprog.read_visits(case("birthyear"), time="date", birth_date="BIRTHYR")
    assert born.TIME[0] == pytest.approx(70.52, abs=0.005)
    oasis = pmprog.read_visits(case("oasis"), **DAYS, baseline_age="Age")
    assert oasis.TIME[:2].tolist() == pytest.approx([71, 71.548], abs=5e-4)


def test_the_classifiers_cases(run, tmp_path):
    def classify(name, flags=""):
        return run(f"classify {case(name)} --target dx --seed 0 --out {tmp_path / name} {flags}")

    assert classify("clf_repeated").refused("32 rows are 8 subjects")
    assert classify("clf_missing").refused("--missing-covariates")
    assert "Rows: 37 of 38" in classify("clf_missing", "--missing-covariates drop").out
    for cause in "'MMSE' has -4 on line 6", "'MMSE' has 88 on line 11", "'educ' has 99 on line 5":
        assert classify("clf_codes").refused(cause)
    flags = "--missing MMSE=-4,88 --missing educ=99 --missing-covariates drop"
    assert "Rows: 35 of 38" in classify("clf_codes", flags).out
    summary = pd.read_csv(tmp_path / "clf_codes" / "summary.csv", index_col=0)
    assert summary.loc["weights[MMSE]", "odds_ratio"] == pytest.approx(3.21, abs=0.15)
