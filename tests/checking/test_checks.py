"""`fit.checks`, on simulated cohorts whose flaws are known."""

import warnings
from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pmprog
from pmprog import Fit, FitWarning, LogisticModel, Prior
from pmprog.checking.columns import MOST_COLUMNS, unused_columns
from pmprog.checking.comparison import Comparison, compared, worst
from pmprog.checking.priors import normal_scores, prior_verdicts
from pmprog.checking.replicates import Replicates
from pmprog.checking.verdicts import verdicts
from pmprog.data.formats import Table
from pmprog.model.declarations import Parameter, log_normal
from tests import misfits
from tests.model.test_extras_interfaces import fitted as six_terms
from tests.report.fits import MARKUP, altered, quick

pytestmark = pytest.mark.filterwarnings("ignore::pmprog.ConvergenceWarning")


def model(**options):
    return LogisticModel(["y0", "y1", "y2"], 2, classic=True, **options)


@cache
def fitted(flaw):
    """The fit, and the `FitWarning`s that it gave. The column `dose` has a hostile name."""
    visits = misfits.cohort(flaw, 0)[0].rename(columns={"dose": MARKUP})
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = model().fit(visits, seed=0, draws=100, chains=2, max_rounds=1, progress=False)
    return fit, [w for w in caught if w.category is FitWarning]


def failed(fit):
    return set(fit.checks.query("not passed")["check"])


def test_a_cohort_that_follows_the_model_passes_in_silence():
    fit, caught = fitted(None)
    assert list(fit.checks) == ["check", "feature", "passed", "finding"]
    assert fit.checks["passed"].all() and not caught
    assert len(fit.checks) == 9 * 3 + 2 and {"drop-out", "prior"} < set(fit.checks["check"])


@pytest.mark.parametrize(("flaw", "check"), misfits.RIGHT_CHECK.items())
def test_each_flaw_fails_its_check_and_warns_the_caller(flaw, check):
    fit, (warning,) = fitted(flaw)
    assert check in failed(fit)
    assert check.capitalize() in str(warning.message) and warning.filename == __file__
    assert "ass " in fit.checks.query("not passed and check == @check")["finding"].iloc[0]


def test_a_finding_gives_the_observed_change_in_the_users_units():
    fit, visits = fitted("drift")[0], misfits.cohort("drift", 0)[0]
    slope = visits.groupby("ID").apply(lambda own: np.polyfit(own["TIME"], own["y0"], 1)[0]).mean()
    outcomes = (replace(fit.spec.outcomes[0], origin=30, span=-30, valid=(-99, 99)),)
    spec = replace(fit.spec, outcomes=outcomes + fit.spec.outcomes[1:])
    assert f"is {-30 * slope:+.3g} in" in verdicts(altered(fit, spec).subjects, None, ())[0].finding


@pytest.mark.parametrize(
    ("name", "factor", "checks"),
    [
        ("v0", 2, {"mean change", "change by stage", "spread of change"}),
        ("noise_std", 0.5, {"noise by severity"}),
        ("g", 1.5, {"level by severity"}),
    ],
)
def test_a_wrong_parameter_fails_its_checks(name, factor, checks):
    fit = fitted(None)[0]
    wrong = altered(fit, **{name: factor * fit.population.values[name].mean(0)})
    assert checks <= {row.check for row in verdicts(wrong.subjects, None, ()) if not row.passed}


def test_a_prior_that_holds_its_parameter_is_named():
    priors = {"xi_std": Prior("LogNormal", mu=np.log(0.1), sigma=0.05)}
    row = quick(model(priors=priors), misfits.cohort(None, 0)[0]).checks.iloc[-1]
    assert not row["passed"] and "holds xi_std away" in row["finding"]


def test_a_firm_default_prior_is_blamed_only_if_its_check_fails():
    population = six_terms().population
    values = population.values | {"drift_std": population.values["drift_std"] / 1000}
    quiet, loud = (
        next(prior_verdicts(replace(population, values=values), {failed}))
        for failed in ("mean change", "serial correlation")
    )
    assert quiet.passed and "drift_std firmly" in quiet.finding
    assert not loud.passed and "default prior holds drift_std away" in loud.finding


@pytest.mark.parametrize(
    ("prior", "known"),
    [
        (Prior("LogNormal", mu=1, sigma=2), stats.lognorm(2, scale=np.e)),
        (Prior("HalfNormal", sigma=2), stats.halfnorm(scale=2)),
        (Prior("HalfCauchy", beta=2), stats.halfcauchy(scale=2)),
        (Prior("Normal", mu=1, sigma=2), stats.truncnorm(-0.5, np.inf, 1, 2)),
        (Prior("Exponential", lam=4), stats.expon(scale=0.25)),
        (Prior("Gamma", mu=6, sigma=3), stats.gamma(4, scale=1.5)),
        (Prior("InverseGamma", mu=2, sigma=1), stats.invgamma(6, scale=10)),
        (Prior("Weibull", alpha=2, beta=3), stats.weibull_min(2, scale=3)),
        (Prior("Uniform", lower=-1, upper=3), stats.uniform(0, 3)),
        (Prior("Beta", alpha=6, beta=2), stats.beta(6, 2)),
    ],
)
def test_any_prior_is_standard_normal_on_its_own_scale(prior, known):
    scores, parameter = np.array([-2, 0, 1.5]), Parameter(log_normal(1, 1), override=prior)
    found = normal_scores(parameter, known.ppf(stats.norm.cdf(scores)))
    np.testing.assert_allclose(found, scores, atol=1e-6)


def test_a_difference_must_be_both_clear_and_large():
    small, unclear, both = Comparison(1, 0, 9, 2), Comparison(9, 0, 1, 2), Comparison(-3, 0, -5, 2)
    assert worst([small, unclear], 2) == (small, True)
    assert worst([small, unclear, both], 3) == (both, False)
    assert worst([both], 1, side=1)[1] and worst([both], 100_000)[1]
    assert compared(np.ones((2, 1, 9)), np.arange(9) < 4, 0) == []


def test_checks_are_saved_or_else_worked_out_alike_and_are_not_published(tmp_path):
    fit = fitted("medication")[0]
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(pmprog.load(tmp_path / "fit.nc").checks, fit.checks)
    older = Fit(fit.spec, fit.idata.to_dict(), fit.diagnostics, {"unused_columns": ["dose"]})
    first, second = (f.checks.query("check != 'unused column'").values for f in (fit, older))
    np.testing.assert_array_equal(first, second)
    assert "Not checked: dose." in older.checks["finding"].tolist()
    fit.publish(tmp_path / "model.nc")
    assert pmprog.load(tmp_path / "model.nc").checks.empty


def test_failures_head_the_report_as_text(tmp_path):
    fitted("medication")[0].report(path := tmp_path / "report.html")
    text = path.read_text("utf-8")
    assert text.index("does not reproduce") < text.index("&lt;img src=x") < text.index("Findings")
    assert MARKUP not in text


def test_unused_columns_are_matched_to_their_visits_or_else_named(tmp_path):
    visits = misfits.cohort(None, 0)[0]
    visits = visits.assign(
        state=np.where(visits["dose"], "ON", "OFF"),
        remark="seen " + visits["ID"],
        **{f"more {i}": 0 for i in range(MOST_COLUMNS)},
    )
    shuffled = visits.sample(frac=1, random_state=0)
    shuffled.to_csv(tmp_path / "visits.csv", index=False)
    for source in (shuffled, tmp_path / "visits.csv"):
        spec, cohort, notes, _ = model().prepare(source)
        values, unchecked = unused_columns(source, spec, cohort, notes["unused_columns"])
        for label in ("'dose'", "'state' being 'ON'"):
            np.testing.assert_array_equal(values[label], visits["dose"])
        assert unchecked == ["remark", *visits.columns[-3:]]


def test_replicates_drift_as_the_model_says():
    def correlation(fit):
        found = Replicates.of(fit.subjects, 2, np.random.default_rng(0))
        later = np.flatnonzero(~found.is_first[:-1] & ~found.is_first[1:])
        return np.mean(found.residuals[1][:, later] * found.residuals[1][:, later + 1])

    still, drifting = (altered(six_terms(), drift_std=np.full(3, x)) for x in (1e-9, 1.0))
    assert abs(correlation(still)) < 0.05 and correlation(drifting) > 0.3
    assert "drop-out" not in set(six_terms().checks["check"])  # it has an event


def test_a_column_that_restates_a_feature_is_not_checked():
    visits = misfits.cohort("medication", 0)[0]
    restated = {
        "exponential": np.exp(5 * visits["y0"]).round(1),
        "reversed": (-visits["y1"]).where(visits["dose"] > 0),
        "impaired": np.where(visits["y2"] > 0.5, "yes", "no"),
    }
    visits = visits.assign(**restated, related=visits["y0"] + visits["y1"])
    spec, cohort, notes, _ = model().prepare(visits)
    values, unchecked = unused_columns(visits, spec, cohort, notes["unused_columns"])
    assert list(values) == ["'dose'", "'related'"] and unchecked == list(restated)


@pytest.mark.parametrize("layout", ["long", "tall", "two tables"])
def test_only_the_first_unused_columns_of_a_file_are_read(layout, tmp_path):
    visits, path = misfits.cohort(None, 0, n=20)[0], tmp_path / "visits.csv"
    more = pd.DataFrame(0.0, visits.index, [f"more {i}" for i in range(3 * MOST_COLUMNS)])
    table, options = visits.join(more), {}
    if layout == "tall":
        table, options = table.melt(["ID", "TIME"]), {"tall": ("variable", "value")}
    if layout == "two tables":
        visits["dose"] = visits["ID"].factorize()[0] % 2
        subjects = visits[["ID", "dose"]].join(more).drop_duplicates()
        subjects.to_csv(second := tmp_path / "subjects.csv", index=False)
        table, options = visits.drop(columns="dose"), {"subjects": second}
    table.to_csv(path, index=False)
    read = pmprog.read_visits(path, columns=["y0", "y1", "y2"], **options)
    spec, cohort, notes, _ = model().prepare(read)
    with mock.patch.object(Table, "read", autospec=True, side_effect=Table.read) as reader:
        values = unused_columns(path, spec, cohort, notes["unused_columns"]).values
    np.testing.assert_array_equal(values["'dose'"], visits["dose"])
    assert sum(len(call.args[1]) for call in reader.call_args_list) <= MOST_COLUMNS + 6
