"""`fit(graph=...)` samples the edited PyMC model's own density."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy.special import expit

import pmprog
from pmprog import InputError, LogisticModel
from pmprog.inference import warmup
from pmprog.inference.edits import EditedGraph
from pmprog.inference.posterior import Posterior
from pmprog.model.composition import define
from tests.simulator import Truth

TRUTH = Truth(("gaussian",) * 3, 2)
VISITS, SUBJECTS = TRUTH.cohort(200, 5)
CARRIER = 1 * (np.random.default_rng(0).random(200) < expit(2 * SUBJECTS["xi"].to_numpy()))
MODEL = LogisticModel(TRUTH.names, 2, classic=True)
FEW = VISITS[:60]


def with_carrier(graph):
    with graph:
        slope = pm.Normal("slope", 0, 2)
        pm.Deterministic("odds_ratio", pm.math.exp(slope))
        carrier = CARRIER[: len(graph.coords["subject"])]
        pm.Bernoulli("carrier", logit_p=slope * graph["xi"], observed=carrier)
    return graph


def on_one_source(graph):
    with graph:
        pm.Normal("seen", graph["sources"][:, 0], pm.HalfNormal("error"), observed=CARRIER[:12])
    return graph


def on_the_logit(graph):
    with graph:
        pm.Potential("pull", -pm.math.sum((graph["logit"][:, 0] - 0.1 * graph["rt"]) ** 2) / 50)
    return graph


def other_values(graph):
    return pm.observe(graph, {"y": 0.9 * graph.rvs_to_values[graph["y"]].data})


@pytest.fixture(scope="module")
def fit():
    graph = with_carrier(MODEL.build_model(VISITS))
    return MODEL.fit(VISITS, graph=graph, seed=0, progress=False)


def test_an_added_outcome_is_recovered_and_has_a_summary_a_report_and_a_file(fit, tmp_path):
    row = fit.summary().loc["slope"]
    assert fit.diagnostics.converged and abs(row["mean"] - 2) < 3 * row["sd"] < 2
    draws = fit.idata["posterior"]
    np.testing.assert_allclose(draws["odds_ratio"], np.exp(draws["slope"]))
    assert len(fit.subjects.summary()) == 200
    assert np.isfinite(fit.subjects.forecast(fit.subjects.ahead(1))["median"]).all()
    fit.report(tmp_path / "report.html")
    assert "odds_ratio" in (tmp_path / "report.html").read_text()
    fit.save(tmp_path / "fit.nc")
    assert pmprog.load(tmp_path / "fit.nc").summary().equals(fit.summary())


def test_what_the_edit_may_bear_on_is_refused(fit, tmp_path):
    for ask in (
        lambda: fit.personalize(FEW),
        lambda: fit.simulate(5),
        lambda: fit.add_prior(),
        lambda: fit.publish(tmp_path / "model.nc"),
        lambda: pmprog.plan_trial(fit, "y0", 2),
    ):
        with pytest.raises(InputError, match=r"carrier.*Term"):
            ask()


@pytest.mark.parametrize(
    ("edit", "rotates", "changes_course"),
    [
        (with_carrier, True, False),
        (on_one_source, False, False),
        (on_the_logit, True, True),
        (other_values, True, True),
    ],
)
def test_the_density_is_the_edited_graphs(edit, rotates, changes_course):
    """At a position, it exceeds the unedited one by as much as PyMC says that it should."""
    spec, cohort, *_ = MODEL.prepare(FEW)
    start, graphs = (
        MODEL.initial_values(FEW),
        [MODEL.build_model(FEW), edit(MODEL.build_model(FEW))],
    )
    with pytensor.config.change_flags(mode="FAST_COMPILE"):  # for so few calls, sooner than numba
        edited = EditedGraph(spec, cohort, graphs[1], start)
    c = Posterior(define(spec), cohort, correction=edited)
    assert (bool(c.rotation), edited.edit.changes_course) == (rotates, changes_course)
    (x,) = warmup.approach(c, warmup.first_flat(c, start), 1, np.random.default_rng(0))
    ((flat,),), ((traits,),) = c.decode(x[None, None].copy())
    point = c.slots.views(flat) | c.model.split_traits(traits)
    point |= edited.added.views(flat[c.slots.size :])
    shared, declared = [rv.name for rv in graphs[0].free_RVs], []
    for graph in graphs:
        graph = remove_value_transforms(graph, [graph[name] for name in shared])
        own = {v.name: point[v.name] for v in graph.value_vars}
        declared.append(graph.compile_logp(mode="FAST_COMPILE")(own))
    assert edited(flat, traits)[0] == pytest.approx(declared[1] - declared[0])
    steps = 1e-5 * np.eye(len(x))
    slopes = [(c.log_density(x + h)[0] - c.log_density(x - h)[0]) / 2e-5 for h in steps]
    np.testing.assert_allclose(c.log_density(x)[1], slopes, rtol=1e-5, atol=2e-5)


def test_after_an_edit_to_the_measurements_no_curve_is_given(tmp_path):
    graph = on_the_logit(MODEL.build_model(VISITS))
    with pytest.warns(pmprog.ConvergenceWarning):
        fit = MODEL.fit(VISITS, graph=graph, seed=0, draws=10, tune=5, max_rounds=1)
    with pytest.raises(InputError, match=r"pull.*Term"):
        fit.subjects.forecast(fit.subjects.ahead(1))
    assert "xi" in fit.subjects.summary()
    fit.report(tmp_path / "report.html")
    assert "Typical course" not in (tmp_path / "report.html").read_text()


def test_an_overridden_build_model_is_fitted_and_a_population_edit_keeps_everything():
    class Informed(LogisticModel):
        def build_model(self, visits):
            with pm.do(super().build_model(visits), {"xi_std": 0.4}) as graph:
                pm.Normal("known", graph["tau_std"], 0.01, observed=7.0)
            return graph

    fit = Informed(TRUTH.names, 1, classic=True).fit(VISITS, seed=0, progress=False)
    values = fit.population.values
    assert fit.diagnostics.converged and (values["xi_std"] == 0.4).all()
    assert values["tau_std"].mean() == pytest.approx(7, abs=0.02)
    assert len(fit.personalize(fit.simulate(3, seed=0), seed=0).summary()) == 3


def test_a_graph_that_the_sampler_cannot_take_is_refused():
    with MODEL.build_model(FEW) as discrete:
        pm.Bernoulli("coin", 0.5)
    for graph, cause in [
        (MODEL.build_model(VISITS), "other subjects"),
        (LogisticModel(TRUTH.names, 1, classic=True).build_model(FEW), "'betas' has another shape"),
        (pm.do(MODEL.build_model(FEW), {"xi": np.zeros(12)}), "'xi'.*Term"),
        (pm.do(MODEL.build_model(FEW), {"g": np.full(3, 3.0)}), "'g'.*follows from log_g"),
        (discrete, "'coin' is discrete"),
        ("graph", "pymc.Model"),
    ]:
        with pytest.raises(InputError, match=cause):
            MODEL.fit(FEW, graph=graph, progress=False)
