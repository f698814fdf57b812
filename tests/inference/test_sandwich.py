"""A treatment's intervals follow how its estimate varies, even under a model that is wrong."""

import numpy as np
import pytest

import pmprog
from pmprog import LogisticModel, Treatment
from tests.treated import FEATURES, FOR_TRIALS, Trial

pytestmark = pytest.mark.filterwarnings("ignore::pmprog.FitWarning")
ARM = Treatment("arm", "slowing", randomised=True)


def test_a_true_model_is_hardly_widened():
    model = LogisticModel(FEATURES, treatment=ARM, **FOR_TRIALS)
    (factor,) = model.fit(Trial().visits(300, 0), seed=0, progress=False).notes["widening"]
    assert 1 <= factor < 1.15


def test_a_prior_that_holds_the_speeds_together_is_made_up_for(tmp_path):
    """The speeds' log spread is 0.45, so the log ratio of two arms of 150 varies by at least that
    times the root of 2 / 150, whatever the model believes."""
    alike = {"xi_std": pmprog.Prior("LogNormal", mu=np.log(0.15), sigma=0.001)}
    model = LogisticModel(FEATURES, treatment=ARM, priors=alike, **FOR_TRIALS)
    fit, least = model.fit(Trial(1.0).visits(300, 0), seed=0, progress=False), 0.45 / np.sqrt(75)
    assert fit.summary().loc["speed_ratio[arm]", "sd"] < 0.85 * least
    fit.publish(tmp_path / "model.nc")
    for each in (fit, pmprog.load(tmp_path / "model.nc")):
        table = each.treatment_effect(1.5)
        row = table.loc["speed_ratio"]
        assert 0.9 < np.log(row["upper"] / row["lower"]) / (2 * 1.96) / least < 1.4
        assert "times as wide" in table.attrs["assumptions"][-1]
