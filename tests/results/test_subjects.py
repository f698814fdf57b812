import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.integrate import quad
from scipy.special import expit

import pmprog
from pmprog import Event, InputError, LogisticModel
from pmprog.data.events import Causes, Exposure
from tests.report.fits import quick
from tests.results import fits
from tests.results.fits import NAMES, draws

VISITS = fits.plain_cohort()
ONE = pd.DataFrame({"ID": "P", "TIME": [70.0], "y0": 0.4, "y1": 0.5, "y2": 0.3})
KNOWN = {"ID": ["P"], "tau": 72.0, "xi": 0.4, "sources_0": 1.0, "sources_1": -0.5}
ZETA = {f"zeta_{name}": 0.3 * (k - 2.5) for k, name in enumerate(NAMES)}
COVARIATES = {"group": 1, "arm": "usual care", "noise": 55.0}


def at(*times, subject="P"):
    return pd.DataFrame({"ID": subject, "TIME": np.array(times, float)})


def personalized(visits, fit=None):
    return (fit or fits.plain()).personalize(visits, seed=0, draws=200)


def one_draw(fit):
    return fits.copied(fit, chain=[0], draw=[0])


def newcomer(**columns):
    """Seen at 70 and 71, for the model with every option."""
    values = dict(zip(NAMES, (18, 2, 0, 0.4, 0.4, 2800), strict=True))
    return at(70, 71).assign(**values | COVARIATES | columns)


def test_ids_keep_their_text_and_columns_are_matched_by_name():
    usual = personalized(ONE).summary()
    for given, name in [(7, "7"), ("007", "007"), ("NA", "NA"), ("a/b é", "a/b é")]:
        people = personalized(ONE.assign(ID=given).iloc[:, ::-1].rename(columns={"y0": "Y0"}))
        pd.testing.assert_frame_equal(people.summary(), usual.rename({"P": name}))
        assert set(people.forecast(at(75, subject=given))["ID"]) == {name}


def test_a_subject_with_no_values_gets_the_population():
    fit = fits.plain()
    people = fit.personalize(ONE.assign(y0=None, y1=np.nan, y2=""), seed=0)
    p, traits = people.population.values, people.traits
    tau = (traits.tau - p["tau_mean"][:, None]) / p["tau_std"][:, None]
    scores = np.dstack([traits.xi / p["xi_std"][:, None], tau, traits.values["sources"]])
    assert all(stats.kstest(column, "norm").statistic < 0.08 for column in scores[:, 0].T)
    assert people.summary().loc["P", ["n_values", "unlikely"]].tolist() == [0, False]


def test_an_absent_feature_is_never_measured_and_a_misspelt_one_is_refused():
    with pytest.warns(UserWarning, match=r"\['y1'\].*never measured.*'weight'"):
        people = personalized(ONE.drop(columns="y1").assign(weight=80))
    assert people.draws.equals(personalized(ONE.assign(y1=np.nan)).draws)
    for wrong in ("y_1", "y1 total score"):
        with pytest.raises(InputError, match=f"no column 'y1'. Did you mean '{wrong}'"):
            personalized(ONE.rename(columns={"y1": wrong}))
    with pytest.raises(InputError, match="no column 'y0'"):
        personalized(at(70).assign(weight=80))


def test_only_rules_about_values_apply_to_new_subjects():
    odd = at(70, 71, 72, 73, 74, 75).assign(y0=np.linspace(0.9, 0.1, 6), y1=0.5, y2=np.nan)
    assert personalized(pd.concat([odd, ONE.assign(ID="Q")])).summary()["unlikely"].tolist() == [
        True,
        False,
    ]
    with pytest.raises(InputError, match=r"'y0' has the value 999.*'P'"):
        personalized(ONE.assign(y0=999))
    with pytest.raises(InputError, match="no rows"):
        personalized(ONE[:0])


def test_visits_on_another_time_axis_get_a_warning():
    with pytest.warns(UserWarning, match="TIME = 2,.*same axis"):
        personalized(ONE.assign(TIME=2))


def test_the_summary_describes_the_draws():
    fit = fits.plain()
    row, last = fit.subjects.summary(0.5).iloc[3], VISITS.groupby("ID")["TIME"].max().iloc[3]
    tau, xi = draws(fit, "tau")[:, 3], draws(fit, "xi")[:, 3]
    age = draws(fit, "tau_mean") + np.exp(xi) * (last - tau)
    for name, values in {"tau": tau, "xi": xi, "speed": np.exp(xi), "disease_age": age}.items():
        assert row[name] == pytest.approx(values.mean())
        inside = (row[f"{name}_lower"] <= values) & (values <= row[f"{name}_upper"])
        assert inside.mean() == pytest.approx(0.5, abs=0.02)


def test_estimates_and_forecasts_follow_the_equations():
    fit = one_draw(fits.plain())
    g, v0, mixing, noise = (draws(fit, v)[0] for v in ("g", "v0", "mixing_matrix", "noise_std"))
    people, times = fit.subjects_from(pd.DataFrame(KNOWN)), at(72, 70, 72)
    rt = np.exp(0.4) * (times[["TIME"]].to_numpy() - 72)
    curve = expit((g + 1) ** 2 / g * (v0 * rt + [1, -0.5] @ mixing) - np.log(g)).ravel()
    estimate, forecast = people.estimate(times), people.forecast(times, prob=0.8)
    assert list(forecast) == ["ID", "TIME", "feature", "mean", "median", "lower", "upper"]
    assert forecast["TIME"].tolist() == [72] * 3 + [70] * 3 + [72] * 3
    assert forecast["feature"].tolist() == ["y0", "y1", "y2"] * 3
    for name, z in {"mean": 0, "median": 0, "lower": -1.2816, "upper": 1.2816}.items():
        np.testing.assert_allclose(estimate[name], curve)
        np.testing.assert_allclose(forecast[name], curve + z * np.tile(noise, 3), atol=0.005)


def test_forecasts_are_values_that_could_be_measured():
    people = personalized(newcomer(), fits.full())
    values = people.forecast_draws(at(0, 72, 200)).values.reshape(-1, 6).T
    assert set(values[0]) <= set(range(31)) and set(values[1]) == set(range(5))
    assert set(values[2]) == {0, 1} and (values[4].min(), values[4].max()) == (0.1, 0.85)
    assert 0 <= values[5].min() <= values[5].max() <= 5000


@pytest.mark.parametrize(("k", "threshold"), list(enumerate([20, 2.5, 0.5, 0.3, 0.6, 2700])))
def test_the_curve_is_at_the_threshold_when_it_crosses(k, threshold):
    people = one_draw(fits.full()).subjects_from(pd.DataFrame(KNOWN | ZETA | COVARIATES))
    time = people.crossing(NAMES[k], threshold).loc["P", "median"]
    assert people.estimate(at(time))["median"][k] == pytest.approx(threshold)


@pytest.mark.parametrize(
    ("threshold", "time", "note"), [(0, np.inf, "never reached"), (31, -np.inf, "past it")]
)
def test_a_threshold_outside_the_curve_gets_a_clear_answer(threshold, time, note):
    row = fits.full().subjects.crossing(NAMES[0], threshold).iloc[0]
    assert row["lower"] == row["median"] == row["upper"] == time and note in row["note"]


def test_the_ordering_follows_the_typical_curves():
    fit, levels = fits.plain(), np.array([0.5, 0.3, 0.6])
    g, v0 = draws(fit, "g"), draws(fit, "v0")
    lead = np.log(g * levels / (1 - levels)) / (v0 * (g + 1) ** 2 / g)
    times = pd.DataFrame(draws(fit, "tau_mean")[:, None] + lead, columns=fit.spec.names)
    table = fit.ordering(dict(zip(fit.spec.names, levels, strict=True)))
    expected = times.quantile(0.5, interpolation="higher").sort_values()
    pd.testing.assert_series_equal(table["median"], expected, check_names=False)
    assert table.loc["y0", "before y2"] == (times["y0"] < times["y2"]).mean()
    assert fit.orders({"y0": 0.5, "y1": 0.01})["y1 < y0"] == 1
    assert fit.ordering({"y0": 0.99999, "y1": 0.5})["extrapolated"].tolist() == [False, True]
    assert set(fits.full().ordering().index) == {NAMES[0], NAMES[5]}


def test_a_contrast_is_the_difference_between_two_typical_subjects():
    fit = one_draw(fits.full())
    profiles = pd.DataFrame([COVARIATES, COVARIATES | {"group": 0}], ["a", "b"])
    x = np.array([[1, 0, 55], [0, 0, 55]]) - fit.spec.covariates.mean
    known = profiles.rename_axis("ID").assign(
        tau=draws(fit, "tau_mean") + x @ draws(fit, "tau_effect")[0],
        xi=x @ draws(fit, "xi_effect")[0],
        sources_0=0,
        sources_1=0,
        **dict.fromkeys(ZETA, 0),
    )
    times = fit.subjects_from(known).crossing(NAMES[0], 20)["median"]
    table = fit.contrast(*profiles.to_dict("records"), NAMES[0], 20)
    ratio = np.exp(draws(fit, "xi_effect")[0, 0])
    assert table["median"].tolist() == pytest.approx([times["a"] - times["b"], ratio])


def test_a_contrast_names_the_values_that_it_holds_fixed():
    said = fits.full().contrast({"group": 1}, {}, NAMES[0])["statement"]
    assert said.str.match(r"With group=1, .* with group=0\.\d+, both at arm=.+, noise=\d").all()


def test_a_sign_is_reached_when_it_becomes_more_likely_than_not():
    people = fits.full().subjects
    present, half = (people.crossing_draws(NAMES[2], level) for level in (1, 0.5))
    assert np.isfinite(present).all() and present.equals(half)


def test_a_covariate_can_have_the_name_of_a_trait():
    visits = fits.plain_cohort().rename(columns={"noise": "tau"})
    fit = quick(LogisticModel(["y0"], covariates="tau", classic=True), visits)
    simulated, truth = fit.simulate(5, seed=0, truth=True)
    assert simulated.groupby("ID")["tau"].first().tolist() == truth["tau_covariate"].tolist()


def hazards(fit, people):
    """Each cause's hazard as a function of time, for a fit's only draw and a subject's first."""
    p = {name: draws(fit, name)[0] for name in fit.population_variables}
    xi, tau, sources = (people.traits.values[name][0, 0] for name in ("xi", "tau", "sources"))
    level = p["hazard_log_rate"] + p["hazard_xi"] * xi + p["hazard_sources"] @ sources
    level += p["hazard_effect"] @ people.cohort.x[0]
    return lambda t: np.exp(
        level
        + p["hazard_time"] * (t - fit.spec.timing.centre)
        + p["hazard_rt"] * np.exp(xi) * (t - tau)
    )


@pytest.mark.parametrize(
    ("record", "since"), [({}, (71, 70)), ({"EVENT_TIME": 72.5, "EVENT_BOOL": 0}, (72.5, 72.5))]
)
def test_survival_is_the_integral_of_the_hazards_still_open(record, since):
    fit = one_draw(fits.full())
    people = fit.personalize(newcomer(**record), seed=0, draws=1)
    hazard = hazards(fit, people)

    def free(t):
        areas = [quad(lambda s, c=c: hazard(s)[c], since[c], max(t, since[c]))[0] for c in (0, 1)]
        return np.exp(-sum(areas))

    for row in people.survival(at(60, 70.5, 72, 76)).itertuples():
        first = quad(lambda s: hazard(s)[0] * free(s), since[0], max(row.TIME, since[0]))[0]
        assert row.probability == pytest.approx(free(row.TIME))
        assert row.incidence_1 == pytest.approx(first, abs=1e-3)
        assert row.probability + row.incidence_1 + row.incidence_2 == pytest.approx(1)


def test_an_event_on_record_has_happened():
    people = personalized(newcomer(EVENT_TIME=73, EVENT_BOOL=2, contact=72), fits.full())
    table = people.survival(at(71.5, 72.5, 73.5))
    assert table["probability"].tolist() == pytest.approx([1, 0.5, 0], abs=0.05)
    assert table["incidence_2"][2] == 1 and not table["incidence_1"].any()


@pytest.mark.parametrize("cause", [1, 2])
def test_a_forecast_is_conditional_on_escaping_terminal_causes_only(cause):
    fit = one_draw(fits.full())
    p = fit.population.values
    for name in [name for name in p if name.startswith("hazard")]:
        p[name] = np.zeros_like(p[name])
    p["hazard_log_rate"][:], p["hazard_xi"][0, cause - 1] = -2, 3
    people = fit.personalize(newcomer(), seed=0)
    curve = people.estimate_draws(at(85)).values[:, 0, 5]
    weights = np.exp(-14 * np.exp(-2 + 3 * people.traits.xi[:, 0]))
    means = {1: np.average(curve, weights=weights), 2: curve.mean()}
    assert people.forecast(at(85))["mean"][5] == pytest.approx(
        means[cause], abs=0.1 * abs(means[1] - means[2])
    )


def test_no_times_give_an_empty_table_with_the_usual_columns():
    people = personalized(newcomer(), fits.full())
    for method in (people.forecast, people.estimate, people.survival):
        assert method(at()).empty and list(method(at())) == list(method(at(75)))
    assert people.forecast_draws(at()).sizes["row"] == 0


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.subjects.forecast(at(75)), "'P' is not among"),
        (lambda fit: personalized(ONE).forecast(at(np.inf)), "TIME"),
        (lambda fit: personalized(ONE).forecast(at(75), prob=90), "prob"),
        (lambda fit: fit.subjects.survival(at(75)), "event="),
        (lambda fit: fit.subjects.crossing("y9", 0.5), "not a feature"),
        (lambda fit: fit.subjects.crossing("y0"), "Give a threshold"),
        (lambda fit: fit.ordering(), "needs clinical thresholds"),
        (lambda fit: fit.ordering(0.5), "thresholds"),
        (lambda fit: fit.contrast({}, {}, "y0", 0.5), "with covariates"),
        (lambda _: fits.full().contrast({"sex": 1}, {}, NAMES[0]), "'sex' is not a covariate"),
        (lambda _: fits.full().contrast(1, 0, NAMES[0]), "profile is a dict"),
        (lambda _: fits.full().contrast({"arm": "x"}, {}, NAMES[0]), "saw only"),
        (lambda _: fits.full().contrast({"group": 1}, {}, NAMES[0], 0), "never reached"),
        (lambda fit: fit.subjects_from(pd.DataFrame(KNOWN).drop(columns="sources_1")), "sources_1"),
        (lambda fit: fit.subjects_from(pd.DataFrame(KNOWN | {"sources_2": 0})), "more sources"),
        (lambda fit: fit.subjects_from(pd.DataFrame(KNOWN | {"ID": ["P", "P"]})), "one row"),
        (lambda fit: fit.subjects_from(pd.DataFrame(KNOWN | {"xi": np.nan})), "'xi' is empty"),
        (lambda fit: fit.simulate(0), "n_subjects"),
        (lambda fit: fit.simulate(5, schedule=[]), "schedule"),
    ],
)
def test_a_question_that_has_no_answer_is_refused(ask, message):
    with pytest.raises(InputError, match=message):
        ask(fits.plain())


def test_a_simulated_cohort_can_be_fitted_and_personalized_also_from_csv(tmp_path):
    fit, model = fits.full(), fits.full_cohort()[0]
    visits = fit.simulate(40, seed=1)
    visits.to_csv(tmp_path / "visits.csv", index=False)
    direct, reread = model.prepare(visits), model.prepare(tmp_path / "visits.csv")
    np.testing.assert_allclose(direct.cohort.y, reread.cohort.y, atol=1e-12)
    undeclared = LogisticModel(event=model.event, classic=True).prepare(visits)
    for spec in (direct.spec, undeclared.spec):
        kinds = [(o.name, o.family, o.linear, o.steps, o.limits) for o in spec.outcomes]
        assert kinds == [(o.name, o.family, o.linear, o.steps, o.limits) for o in fit.spec.outcomes]
    assert len(personalized(tmp_path / "visits.csv", fit)) == 40


def test_simulated_subjects_follow_the_population():
    fit = one_draw(fits.plain())
    visits, truth = fit.simulate(2000, seed=0, schedule=[0, 2], truth=True)
    for name, mean in {"tau": draws(fit, "tau_mean")[0], "xi": 0}.items():
        assert (
            stats.kstest((truth[name] - mean) / draws(fit, f"{name}_std"), "norm").statistic < 0.05
        )
    np.testing.assert_allclose(np.diff(visits["TIME"])[::2], 2)
    curves = fit.subjects_from(truth[:300]).estimate(visits[:600])["mean"].to_numpy()
    residuals = visits[fit.spec.names][:600] - curves.reshape(-1, 3)
    np.testing.assert_allclose(residuals.std(), draws(fit, "noise_std")[0], rtol=0.12)


def test_simulated_subjects_enter_at_their_age_at_entry():
    visits = VISITS.assign(entry=VISITS.groupby("ID")["TIME"].transform("min"))
    fit = quick(LogisticModel(["y0", "y1"], covariates="entry", classic=True), visits)
    first = fit.simulate(20, seed=0).groupby("ID").first()
    np.testing.assert_allclose(first["TIME"], first["entry"])


def test_dated_visits_are_forecast_by_date_after_saving(tmp_path):
    def dates(ages):
        return pd.Timestamp("1940-01-01") + pd.to_timedelta(ages * 365.25, "D")

    last = VISITS.groupby("ID")["TIME"].transform("max")
    raw = VISITS.assign(born="1940-01-01", end=dates(last + 1), TIME=dates(VISITS["TIME"]))
    raw = raw.rename(columns={"ID": "patient", "TIME": "seen"})
    visits = pmprog.read_visits(raw, "patient", "seen", birth_date="born", missing=[-4])
    model = LogisticModel(event=Event("end", "group"), classic=True)
    fits.unjudged(quick(model, visits)).save(tmp_path / "fit.nc")
    fit = pmprog.load(tmp_path / "fit.nc")
    when = pd.DataFrame({"patient": ["s00000"], "seen": ["2020-01-01"]})
    for people in (fit.subjects, personalized(raw[:5].assign(y0=-4), fit)):
        assert people.forecast(when).equals(people.forecast(at(80, subject="s00000")))
    fit.simulate(30, seed=0).to_csv(tmp_path / "visits.csv", index=False)
    ages = personalized(tmp_path / "visits.csv", fit).cohort.time
    np.testing.assert_allclose(ages, model.prepare(tmp_path / "visits.csv").cohort.time)
    assert 60 < ages.mean() < 80


def test_a_seed_repeats_everything_and_the_callers_tables_are_unchanged():
    visits, times = VISITS[::-1].copy(), at(75, subject="s00001")
    model = pickle.loads(pickle.dumps(LogisticModel(source_dimension=2, classic=True)))
    again, fit = fits.unjudged(quick(model, visits)), fits.plain()
    assert again.idata["posterior"].equals(fit.idata["posterior"])
    assert again.simulate(5, seed=1).equals(fit.simulate(5, seed=1))
    assert not again.simulate(5, seed=2).equals(fit.simulate(5, seed=1))
    assert personalized(visits, again).forecast(times).equals(personalized(visits).forecast(times))
    assert visits.equals(VISITS[::-1]) and not visits.attrs
    assert times.equals(at(75, subject="s00001"))


def test_horizons_count_from_the_last_visit():
    people = personalized(newcomer(EVENT_TIME=73, EVENT_BOOL=0), fits.full())
    last = people.cohort.last_time[0]
    assert people.ahead([1, 2.5])["TIME"].tolist() == pytest.approx([last + 1, last + 2.5])


def test_a_visit_after_censoring_shows_survival_where_every_cause_is_terminal():
    events = Exposure(*np.array([[70.0], [71], [71], [-1], [1]]))
    for terminal, end in ((True, 74), (False, 71)):
        causes = Causes(Event(), (1, 2), (True, terminal))
        assert events.until(np.array([74.0]), causes).end == end
