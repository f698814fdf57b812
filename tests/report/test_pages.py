import base64
import re
from dataclasses import replace

import matplotlib
import numpy as np
import pytest

import pmprog
from pmprog import Fit, InputError
from pmprog.inference.diagnostics import Diagnostics
from pmprog.report import patient
from pmprog.report.findings import findings, number
from pmprog.report.page import write_report
from pmprog.report.patient import write_forecast_report
from pmprog.report.samples import take
from pmprog.results.description import describe
from tests.outside import outside
from tests.report import fits
from tests.simulator import Truth


def said(fit):
    topics = findings(fit, describe(fit.spec, fit.cohort, fit.notes))
    return " ".join(line for lines in topics.values() for line in lines)


def test_findings_state_the_fits_numbers(plain):
    text, row = said(plain), plain.ordering(prob=0.95).loc["MMSE"]
    assert "reaches 24 at age {median:.1f} ({lower:.1f} to {upper:.1f}).".format(**row) in text
    assert plain.orders().index[0].replace(" < ", ", then ") in text
    assert "Of the 3 fitted, 2 carry variance" in text
    assert "No clear progression" not in text


def test_findings_say_when_entry_time_predicts_timing():
    visits = Truth(("gaussian",) * 2).cohort(60)[0]
    delay = np.random.default_rng(0).normal(0, 20, 60)[visits["ID"].factorize()[0]]
    late = visits.assign(TIME=visits["TIME"] + delay)
    late["entry"] = late.groupby("ID")["TIME"].transform("min")
    found = [
        "entered later"
        in said(fits.quick(pmprog.LogisticModel(["y0", "y1"], 1, formula, classic=True), table))
        for table, formula in ((visits, None), (late, None), (late, "entry"))
    ]
    assert found == [False, True, False]


def test_findings_cover_every_extension(awkward):
    effects = {"tau_effect": [-3.0, 0.0, 1.0], "xi_effect": np.log([1.5, 1, 1])}
    fit = fits.altered(awkward, **effects, shift_effect=np.zeros((3, 6)))
    for phrase in (
        r"carrier 1 against 0: .* reaches 24 about "
        r"[\d.]+ units of time earlier \([^)]*\); 1\.50 times as fast",
        r"site north against \$south\^\$: no clear difference in when",
        r"school higher by (\d\.\d): [^;]* reaches 24 about \1 units of time later",
        r"reference profile.*carrier = 0\.\d",
        r"does not cross 30 \(never reached",
        "This is an extrapolation",
        "No clear progression in noise:",
        r"Cause 1 \(27 events\) is terminal",
        r"Subtype 1 holds 25% of subjects.*6\.0 units of time later; 0\.50 times as fast",
    ):
        assert re.search(phrase, said(fit))


@pytest.mark.parametrize(
    ("formula", "effects", "phrases"),
    [
        (
            "group * sex",
            [0, 0, -8.0],
            [
                r"group 1 against 0, at sex F: .*at 0\.0 ",
                r"group 1 against 0, at sex M: 8\.0 .* earlier",
            ],
        ),
        ("group * noise", [-50.0, 0, 1.0], [r"group 1 against 0, at noise 50: .*at 0\.0 "]),
        (
            "dose + I(dose**2)",
            [-2.0, 0.02],
            [rf"dose {dose} against 50: 1\.0 [^;]* later" for dose in ("42.9", "57.1")],
        ),
        ("I(dose > 59)", [3.0], [r"dose 64\.1 against 50: 3\.0 [^;]* later"]),
        ("log(skewed - 39)", [1.0], [r"skewed 40\.2 against 42\.2: 1\.0 [^;]* earlier"]),
        ("C(sex, contr.sum())", [1.0], [r"sex M against F: 2\.0 .* earlier"]),
    ],
)
def test_effects_are_differences_between_profiles_under_any_coding(formula, effects, phrases):
    visits = Truth(("gaussian",), 0).cohort(40)[0]
    i = visits["ID"].factorize()[0]
    visits = visits.assign(
        sex=np.where(i % 2, "F", "M"), noise=40.0 + 20 * (i < 20), skewed=40.0 + 30 * (i < 3)
    )
    visits["dose"] = np.array([40.0, 50, 50, 60])[i % 4]
    fit = fits.quick(pmprog.LogisticModel(["y0"], covariates=formula, classic=True), visits)
    text = said(fits.altered(fit, tau_effect=effects, xi_effect=np.zeros(len(effects))))
    text = re.sub(r"y0 reaches [\d.]+ about ", "", text)
    assert all(re.search(phrase, text) for phrase in phrases), text


@pytest.mark.parametrize(
    ("x", "scale", "text"),
    [(74.26, 5, "74.3"), (27104.6, 1800, "27105"), (-0.001, 1, "0.00"), (np.inf, 1, "never")],
)
def test_rounding_follows_the_scale(x, scale, text):
    assert number(x, scale) == text


def test_the_report_gives_its_verdict_first_and_names_nobody(plain, page, tmp_path):
    good = Fit(plain.spec, plain.idata.to_dict(), Diagnostics(1.0, 900, 0), plain.notes)
    with matplotlib.rc_context({"text.usetex": True}):
        text = page(write_report, good)
    assert text.index("The fit converged") < text.index("simulated") < text.index("Findings")
    assert f"tau_mean {plain.summary().loc['tau_mean', 'mean']:.4g}" in text
    source = (tmp_path / "page.html").read_text("utf-8")
    images = [base64.b64decode(x).decode() for x in re.findall(r'base64,([^"]+)', source)]
    assert len(images) == 16
    assert not re.search("sim-|onset", "".join([text, *images]))


def test_a_published_model_has_a_report(awkward, page, tmp_path):
    awkward.publish(tmp_path / "model.nc")
    text = page(write_report, pmprog.load(tmp_path / "model.nc"))
    assert text.index("NOT CONVERGED") < text.index("Findings")
    assert "population only" in text and "Cause 2 is terminal" in text
    assert "simulated" not in text and "reproduce the data" not in text


@pytest.mark.parametrize(
    "name", ["univariate_logistic", "linear_diag_noise", "shared_speed_logistic_diag_noise"]
)
def test_an_imported_model_claims_no_uncertainty(page, name):
    text = page(write_report, pmprog.from_leaspy(outside(f"leaspy/models/{name}.json")))
    assert "point estimates" in text and "Typical course" in text
    assert not re.search(r"converged|Traces|\bnan\b|\d to [\d.]+\)", text)


def test_a_large_fit_gives_a_bounded_page(plain, page, tmp_path):
    text = page(write_report, fits.enlarged(plain, 3000, 40))
    assert "sample of 200 of the 3,000 subjects" in text and "first 15 of the 40 features" in text
    assert (tmp_path / "page.html").stat().st_size < 2_500_000


def test_a_forecast_counts_from_the_last_visit(plain, page):
    one = take(plain.subjects, np.array([4]))
    text = page(write_forecast_report, one, [3, 1], fit=plain)
    times = patient.at(one, one.cohort.time[-1] + np.array([1, 3]))
    rows = one.forecast(times).query("feature == 'RAVLT'").to_dict("records")
    assert " ".join("{median:.0f} ({lower:.0f} to {upper:.0f})".format(**r) for r in rows) in text
    for phrase in ("sim-005", "+1 year +3 years", "research tool", "simulated", "not converge"):
        assert phrase in text
    assert "unlikely" not in text


def test_an_unlikely_patient_is_flagged(plain, page):
    one = take(plain.subjects, np.array([4]))
    odd = replace(one, cohort=replace(one.cohort, y=1 - one.cohort.y))
    assert "unlikely under the model" in page(write_forecast_report, odd, [1])


def test_a_forecast_states_what_it_leaves_out(awkward, page, monkeypatch):
    monkeypatch.setattr(patient, "MOST_PATIENTS", 2)
    text = page(write_forecast_report, awkward.subjects, range(1, 11))
    first, second = text.split("Forecast for")[1:]
    assert "only the first 2 of 80 patients" in first and "4 of the 10 horizons" in first
    assert "Free of the event" in first
    assert "on record: Cause 1" in second and "Free of the event" not in second


@pytest.mark.parametrize("horizons", [[], [-1], [np.nan], ["soon"]])
def test_bad_horizons_write_nothing(plain, tmp_path, horizons):
    with pytest.raises(InputError, match="horizon"):
        write_forecast_report(plain.subjects, horizons, tmp_path / "page.html")
    assert not list(tmp_path.iterdir())
