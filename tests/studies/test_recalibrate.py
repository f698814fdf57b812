"""`fit.recalibrate`, at a simulated new site."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import special_ortho_group

import pmprog
from pmprog import InputError, LogisticModel
from pmprog.compile.arrays import DRAW
from pmprog.model.composition import define
from pmprog.studies.recalibration import earlier_fit
from tests.model.test_extras_interfaces import fitted as six_terms
from tests.report.fits import quick
from tests.results import fits
from tests.simulator import Truth

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
OLD, NEW = Truth(("gaussian",) * 3), Truth(("gaussian",) * 3)
NEW.intercept += [0.8, -0.8, 0]
LOCAL = NEW.cohort(40, 3, seed=1)[0]
MODEL = LogisticModel(OLD.names, 2, classic=True)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    quick(MODEL, OLD.cohort(400)[0]).publish(path := tmp_path_factory.mktemp("site") / "model.nc")
    return pmprog.load(path)


@pytest.fixture(scope="module")
def recalibrated(published):
    return published.recalibrate(LOCAL, seed=0, draws=150, chains=2, max_rounds=1, progress=False)


def test_levels_follow_the_new_site_and_the_rest_borrows_from_the_old(published, recalibrated):
    fresh, held_out = quick(MODEL, LOCAL), NEW.cohort(100, 2, seed=2)[0]
    new = recalibrated.population
    logits = [new.predict(k, new.typical(), 70).logit for k in range(3)]
    np.testing.assert_allclose(np.mean(logits, (1, 2)), NEW.intercept, atol=0.4)
    for name in ("xi_std", "tau_std"):
        spreads = [np.log(fit.population.values[name]).std() for fit in (recalibrated, fresh)]
        assert spreads[0] < 0.8 * spreads[1]
    before, after = (
        f.validate(held_out).forecasts["crps"].mean() for f in (published, recalibrated)
    )
    assert after < before


def test_it_is_an_ordinary_fit_that_says_where_it_came_from(recalibrated, tmp_path):
    recalibrated.save(tmp_path / "fit.nc")
    again = pmprog.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(again.checks, recalibrated.checks)
    assert "recalibrated from an earlier fit" in again.methods() and len(again.subjects) == 40
    assert recalibrated.unpublishable is None


def test_the_prior_ignores_rotation_and_covers_every_term(published):
    def log_prior(population, **changes):
        spec = replace(population.spec, user_terms=(earlier_fit(population, population.spec),))
        model, values = define(spec), population.model.filled(population.values) | changes
        free = {name: values[name] for name in model.parameters}
        return model.evaluator(free)(model.log_priors["earlier fit"]).along([DRAW])

    old, turn = published.population, special_ortho_group.rvs(2, random_state=0)
    np.testing.assert_allclose(log_prior(old, betas=old.values["betas"] @ turn), log_prior(old))
    old = six_terms().population
    for name in old.model.parameters.keys() - old.model.replaced.keys():
        far = old.model.filled(old.values)[name] * 100 + 50
        assert log_prior(old, **{name: far}).mean() < log_prior(old).mean() - 3, name


def test_what_cannot_be_recalibrated_is_refused(published):
    for fit, visits, message in [
        (published, LOCAL.assign(y1=np.nan), "'y1' has no values"),
        (published, LOCAL[:3], "a single subject"),
        (published, LOCAL.assign(y0=1 - LOCAL["y0"]), "y0"),
        (fits.full(), fits.full_cohort()[1], "subtypes"),
        (six_terms(), six_terms().simulate(20, 0).filter(regex="^(?!EVENT)"), "no event record"),
    ]:
        with pytest.raises(InputError, match=message):
            fit.recalibrate(visits)
