"""A fit whose subjects keep only some of the draws, as a large cohort's do."""

import arviz_stats
import numpy as np
import pytest

import pmprog
from pmprog import InputError, LogisticModel, Treatment
from pmprog.inference.diagnostics import Diagnostics
from pmprog.inference.nuts import Effort
from pmprog.inference.pairing import paired, subject_stride
from pmprog.inference.rounds import Draws, sample_until_converged
from tests.simulator import Truth
from tests.treated import FEATURES, Trial

pytestmark = pytest.mark.filterwarnings("ignore::pmprog.ConvergenceWarning")
TRUTH = Truth(("gaussian",) * 3, 2)
OPTIONS = {"seed": 0, "draws": 40, "max_rounds": 1, "progress": False}


def fitted(**options):
    model = LogisticModel(TRUTH.names, 2, classic=True)
    return model.fit(TRUTH.cohort(40)[0], **OPTIONS, **options)


@pytest.fixture(scope="module")
def fit():
    return fitted(subject_draws=10)


@pytest.mark.parametrize(
    ("subjects", "draws", "wanted", "kept"),
    [
        (5000, 500, None, 500),
        (5001, 500, None, 100),
        (5001, 500, 500, 500),
        (5001, 350, None, 175),
        (5001, 50, None, 50),
        (10, 500, 20, 20),
    ],
)
def test_how_many_are_kept(subjects, draws, wanted, kept):
    assert draws / subject_stride(subjects, draws, wanted) == kept


def test_too_few_are_refused():
    with pytest.raises(InputError, match="subject_draws"):
        fitted(subject_draws=3)


def test_they_are_some_of_the_whole_fits_draws(fit):
    whole, subjects = fitted(), fit.idata["subject_posterior"].to_dataset()
    assert fit.summary().equals(whole.summary())
    assert subjects["draw"].values.tolist() == list(range(3, 40, 4))
    expected = whole.idata["posterior"].to_dataset().sel(draw=subjects["draw"])
    for name in ("tau", "xi", "sources"):
        np.testing.assert_allclose(subjects[name], expected[name], atol=1e-12)
    paired_with = fit.subjects.population.values["tau_mean"]
    np.testing.assert_array_equal(paired_with, expected["tau_mean"].values.ravel())


@pytest.mark.parametrize(("first", "stride"), [(8, 2), (6, 2), (10, 5)])
def test_later_rounds_keep_the_pairs(first, stride):
    verdicts, rng = iter([99, 99, 99, 999]), np.random.default_rng(0)

    def draw(effort):
        x = rng.random((2, effort.draws))
        stats = {"diverging": x < 0, "n_steps": x}
        return Draws({"all": x, "some": x[:, stride - 1 :: stride].copy()}, stats)

    def judge(_):
        return Diagnostics(1, next(verdicts), 0)

    kept = sample_until_converged(draw, judge, Effort(1, first), growth=1)[0].posterior
    some = paired(kept["all"].shape[1], kept["some"].shape[1])
    assert some.step == stride
    np.testing.assert_array_equal(kept["all"][:, some], kept["some"])


def test_it_is_saved_published_and_reported(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = pmprog.load(tmp_path / "fit.nc")
    assert loaded.subjects.summary().equals(fit.subjects.summary())
    assert loaded.change(1).equals(fit.change(1))
    fit.publish(tmp_path / "model.nc")
    published = pmprog.load(tmp_path / "model.nc")
    assert "subject_posterior" not in published.idata.children
    assert len(published.arrival) == len(published.population) == 160
    fit.report(tmp_path / "report.html")
    assert "tau_mean" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_reads_it(fit):
    fit.add_posterior_predictive(seed=0)
    idata = fit.add_log_likelihood()
    for group in ("posterior_predictive", "log_likelihood"):
        assert idata[group]["draw"].equals(idata["subject_posterior"]["draw"])
    assert len(arviz_stats.summary(idata, group="subject_posterior", var_names="tau")) == 40
    assert "tau" not in idata["posterior"]
    assert np.isfinite(arviz_stats.loo(idata).elpd)


def test_a_treatments_effect_uses_the_paired_draws():
    model = LogisticModel(
        FEATURES, classic=True, treatment=Treatment("arm", "slowing", randomised=True)
    )
    fit = model.fit(Trial().visits(60, 0), **OPTIONS, subject_draws=10)
    assert np.isfinite(fit.treatment_effect(1.5)).all(axis=None)
