"""What follows from a subject having a speed of their own in each feature."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from pmprog import InputError, LogisticModel
from pmprog.report.findings import findings
from pmprog.results.description import describe
from tests.results import fits
from tests.results.fits import draws
from tests.simulator import Truth

TRUTH = Truth(("gaussian",) * 3, zeta_std=0.5)
VISITS, TRUE = TRUTH.cohort(100, 8)
ZETA = ["zeta_y0", "zeta_y1", "zeta_y2"]


@cache
def fitted():
    return LogisticModel(TRUTH.names, 1, feature_speeds=True, classic=True).fit(
        VISITS, seed=0, progress=False
    )


def test_each_subjects_own_speeds_are_recovered():
    fit = fitted()
    assert fit.diagnostics.converged
    assert fit.idata["posterior"]["zeta"].dims == ("chain", "draw", "subject", "feature")
    ranks = (draws(fit, "zeta") < TRUE[ZETA].to_numpy()).mean(0)
    assert np.mean(np.abs(ranks - 0.5) < 0.45) == pytest.approx(0.9, abs=0.06)
    assert fit.subjects.summary()[ZETA].corrwith(TRUE[ZETA]).min() > 0.5


def test_estimates_follow_the_equations():
    fit, zeta = fits.copied(fitted(), chain=[0], draw=[0]), np.array([0.5, 0, -1])
    g, v0, mixing = (draws(fit, name)[0] for name in ("g", "v0", "mixing_matrix"))
    known = {"ID": ["P"], "tau": 72, "xi": 0.4, "sources_0": 1} | dict(zip(ZETA, zeta, strict=True))
    found = fit.subjects_from(pd.DataFrame(known)).estimate(pd.DataFrame({"ID": ["P"], "TIME": 75}))
    logit = (g + 1) ** 2 / g * (v0 * np.exp(0.4 + zeta) * 3 + mixing[0]) - np.log(g)
    np.testing.assert_allclose(found["mean"], expit(logit))
    with pytest.raises(InputError, match="no column 'zeta_y1'"):
        fit.subjects_from(pd.DataFrame(known).drop(columns="zeta_y1"))


def test_simulated_subjects_have_them():
    fit = fits.copied(fitted(), chain=[0], draw=[0])
    visits, truth = fit.simulate(1500, seed=0, schedule=[0], truth=True)
    np.testing.assert_allclose(truth[ZETA].std(), draws(fit, "zeta_std")[0], rtol=0.08)
    curves = fit.subjects_from(truth[:400]).estimate(visits[:400])["mean"].to_numpy()
    residuals = visits[TRUTH.names][:400] - curves.reshape(-1, 3)
    np.testing.assert_allclose(residuals.std(), draws(fit, "noise_std")[0], rtol=0.15)


def test_the_report_states_their_spread():
    fit = fitted()
    lines = findings(fit, describe(fit.spec, fit.cohort, fit.notes))["How subjects differ"]
    factor = np.exp(np.quantile(np.random.default_rng(0).normal(size=10**6), 0.95))
    stated = next(line for line in lines if line.startswith("In y1,")).split(" and ")[1].split()[0]
    expected = factor ** np.median(draws(fit, "zeta_std")[:, 1])
    assert float(stated) == pytest.approx(expected, abs=0.02)


def test_what_cannot_have_them_is_refused(tmp_path):
    with pytest.raises(InputError, match="two or more features"):
        LogisticModel(["y0"], feature_speeds=True, classic=True).prepare(VISITS)
    with pytest.raises(InputError, match="feature_speeds must be of type bool"):
        LogisticModel(feature_speeds="no", classic=True)
    with pytest.raises(InputError, match="cannot represent feature_speeds"):
        fitted().to_leaspy(tmp_path / "model.json")
