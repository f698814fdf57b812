import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pmprog
from pmprog import Feature, Fit, InputError, from_leaspy
from pmprog.data.events import Causes
from pmprog.example import example_population
from tests.outside import outside

FILES = [
    "alzheimer_fit",
    "hardcoded_logistic_diag_noise",
    "linear_diag_noise",
    "logistic_diag_noise",
    "shared_speed_logistic_diag_noise",
    "univariate_logistic",
]
MODELS = [pmprog.LogisticModel, pmprog.LinearModel, pmprog.SharedSpeedLogisticModel]
TIMES = [65.0, 75.0, 85.0]
PERSON = {"tau": 72.0, "xi": -0.4}
SOURCES = [0.7, -1.2]
ASK_LEASPY = """
import json, sys
from leaspy.io.outputs import IndividualParameters
from leaspy.models import BaseModel
times, person, sources, paths = json.load(sys.stdin)
curves = []
for path in paths:
    model, people = BaseModel.load(path), IndividualParameters()
    own = {"sources": sources[:model.source_dimension]} if model.source_dimension else {}
    people.add_individual_parameters("A", {**person, **own})
    curves.append(model.estimate({"A": times}, people)["A"].tolist())
print(json.dumps(curves))
"""


def model_file(name):
    return outside(f"leaspy/models/{name}.json")


def edited(folder, name="logistic_diag_noise", parameters=(), **changes):
    saved = json.loads(model_file(name).read_text()) | changes
    saved["parameters"].update(parameters)
    (path := folder / "edited.json").write_text(json.dumps(saved))
    return path


def curve(fit, **changes):
    """(time, feature) for one subject with known parameters."""
    sources = {f"sources_{s}": SOURCES[s] for s in range(fit.spec.n_sources)}
    people = fit.subjects_from(pd.DataFrame([{"ID": "A", **PERSON, **sources, **changes}]))
    table = people.estimate(pd.DataFrame({"ID": "A", "TIME": TIMES}))
    return table["mean"].to_numpy().reshape(len(TIMES), -1)


@pytest.fixture(scope="module")
def fits():
    ends = {"MMSE": (30, 0), "FAQ": (0, 30), "FDG": (1.6, 0.6)}
    features = {k: Feature(*v, family="gaussian", valid=(-99, 99)) for k, v in ends.items()}
    visits = pmprog.example_cohort(60)
    return [kind(features, 1, classic=True).fit(visits, seed=0, progress=False) for kind in MODELS]


def test_reproduces_leaspys_estimates():
    expected = pd.read_csv(outside("leaspy/alzheimer_estimates.csv"))
    fit = from_leaspy(model_file("alzheimer_fit"))
    people = fit.subjects_from(outside("leaspy/alzheimer_individuals.csv"))
    found = people.estimate(expected[["ID", "TIME"]])["mean"]
    np.testing.assert_allclose(found, expected[fit.spec.names].to_numpy().ravel(), atol=1e-4)


@pytest.mark.parametrize("name", FILES)
def test_an_import_simulates_personalizes_and_survives_saving(name, tmp_path):
    original = from_leaspy(model_file(name))
    original.publish(tmp_path / "model.nc")
    fit = pmprog.load(tmp_path / "model.nc")
    assert fit.diagnostics is None and fit.summary().loc["tau_mean", "sd"] == 0
    np.testing.assert_array_equal(curve(fit), curve(original))
    visits = fit.simulate(40, seed=0)
    forecast = fit.personalize(visits, seed=0, draws=200).forecast(visits[["ID", "TIME"]])
    measured = visits[fit.spec.names].to_numpy().ravel()
    assert pd.Series(measured).between(forecast["lower"], forecast["upper"]).mean() > 0.87


@pytest.mark.parametrize("name", FILES)
def test_a_round_trip_keeps_every_parameter(name, tmp_path):
    from_leaspy(model_file(name)).to_leaspy(tmp_path / "again.json")
    before, after = (json.loads(p.read_text()) for p in (model_file(name), tmp_path / "again.json"))
    assert before["parameters"].keys() == after["parameters"].keys()
    for key, value in before["parameters"].items():
        np.testing.assert_allclose(after["parameters"][key], value, atol=1e-6)


def test_an_export_has_the_posterior_mean_curves(fits, tmp_path):
    for fit in fits:
        fit.to_leaspy(tmp_path / "model.json")
        scales = json.loads((tmp_path / "model.json").read_text())["pmprog_scales"]
        features = {name: Feature(*ends, valid=(-99, 99)) for name, ends in scales.items()}
        again = from_leaspy(tmp_path / "model.json", features)
        tau, speed = (fit.population.values.get(k, np.zeros(1)) for k in ("tau_mean", "log_speed"))
        gap = curve(again, tau=tau.mean(), xi=speed.mean()) - curve(fit, tau=tau.mean(), xi=0.0)
        assert np.abs(gap / [30, 30, 1]).max() < 0.02


def test_leaspy_draws_the_same_curves_in_both_directions(fits, tmp_path):
    default = Path(__file__).parents[2] / ".peers/leaspy/bin/python"
    if not Path(python := os.environ.get("PMPROG_LEASPY_PYTHON", default)).exists():
        pytest.skip("Leaspy is not installed: run make peers")
    paths = [model_file(name) for name in FILES]
    binary = from_leaspy(edited(tmp_path, obs_models={"y": "bernoulli"}))
    for i, fit in enumerate([*fits, *map(from_leaspy, paths), binary]):
        paths.append(tmp_path / f"{i}.json")
        fit.to_leaspy(paths[-1])
    question = json.dumps([TIMES, PERSON, SOURCES, list(map(str, paths))])
    answer = subprocess.check_output([python, "-c", ASK_LEASPY], input=question, text=True)
    for path, expected in zip(paths, json.loads(answer), strict=True):
        np.testing.assert_allclose(curve(from_leaspy(path)), expected, atol=1e-5, err_msg=path.name)


def test_own_units():
    path = model_file("univariate_logistic")
    fit = from_leaspy(path, {"Y0": Feature(30, 0, abnormal=24)})
    np.testing.assert_allclose(curve(fit), 30 - 30 * curve(from_leaspy(path)))
    assert 60 < fit.ordering()["median"].item() < 78
    for features, cause in [
        ({"MMSE": Feature(30, 0)}, "not a feature"),
        ({"Y0": Feature(30, 0, family="score")}, "fixes the curve"),
        ({"Y0": (30, 0)}, "dict of Feature"),
    ]:
        with pytest.raises(InputError, match=cause):
            from_leaspy(path, features)


@pytest.mark.parametrize("name", ["linear_diag_noise", "logistic_diag_noise"])
def test_an_import_refuses_a_stray_code(name):
    fit = from_leaspy(model_file(name))
    with pytest.raises(InputError, match="999"):
        fit.personalize(fit.simulate(1, seed=0).assign(Y1=999))
    with pytest.raises(InputError, match=r"6500.*off the 0 to 1 scale"):
        fit.personalize(fit.simulate(1, seed=0).assign(Y1=6500))


def test_a_joint_model_gives_its_curves_with_a_warning():
    with pytest.warns(UserWarning, match="curves.* are imported.*event model is not"):
        fit = from_leaspy(model_file("joint_diagonal"))
    assert fit.spec.causes is None and fit.spec.n_sources == 2


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"leaspy_version": "1.5.0"}, "from Leaspy 1.5.0"),
        ({"obs_models": {"y": "ordinal"}}, "only Gaussian and Bernoulli"),
        ({"source_dimension": 4}, "fewer sources"),
        ({"parameters": {"log_g_mean": [0.1]}}, "log_g_mean must hold 4"),
        ({"parameters": {"tau_mean": None}}, "tau_mean must hold 1 finite"),
        ({"parameters": {"tau_std": -1}}, "tau_std must be above 0"),
        ({"parameters": {"mixing_matrix": [[1] * 4] * 2}}, "betas_mean"),
    ],
)
def test_a_damaged_model_is_refused(changes, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        from_leaspy(edited(tmp_path, **changes))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"name": "logis', "cannot be read"),
        ("[1]", "cannot be read"),
        ("{}", "no 'name'"),
        ('{"name": "lme", "leaspy_version": "2.1.0"}', "'lme' model"),
        ('{"name": "mixture_logistic", "leaspy_version": "2.1.0"}', "nothing is imported"),
    ],
)
def test_another_kind_of_file_is_refused(text, cause, tmp_path):
    (path := tmp_path / "model.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        from_leaspy(path)


def test_an_export_names_all_that_leaspy_lacks(tmp_path):
    spec = example_population().spec
    marker = replace(spec.outcomes[3], linear=True, limits=(0.7, np.inf))
    causes = Causes(pmprog.Event(), (1,), (True,))
    spec = replace(spec, outcomes=(spec.outcomes[0], marker), n_subtypes=2, causes=causes)
    named = "covariates.*event.*subtypes.*score family of 'MMSE'.*limits of 'FDG'.*linear feature"
    with pytest.raises(InputError, match=named):
        Fit(spec, {}, None).to_leaspy(tmp_path / "model.json")
    assert not any(tmp_path.iterdir())
