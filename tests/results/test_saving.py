import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pmprog
from pmprog import InputError
from pmprog.model.regression import determining
from pmprog.results import files
from pmprog.results.arrival import regress_entry
from pmprog.results.publishing import published_spec
from tests.results import fits
from tests.simulator import Truth

MODEL, VISITS = fits.full_cohort()
FEW = VISITS[:12]


def answers(fit):
    people, times = fit.personalize(FEW, seed=0, draws=50), FEW.assign(TIME=FEW["TIME"] + 5)
    return [
        fit.summary(),
        fit.ordering(),
        fit.contrast({"arm": "β/δ"}, {"arm": "usual care"}, fits.NAMES[0]),
        fit.simulate(10, seed=0),
        people.summary(),
        people.forecast(times),
        people.survival(times),
    ]


def reopened(write, path):
    write(path)
    return pmprog.load(path)


@pytest.mark.parametrize("way", ["save", "publish", "pickle"])
def test_a_reopened_model_gives_the_same_answers(way, tmp_path):
    fit = fits.full()
    if way == "pickle":
        again = pickle.loads(pickle.dumps(fit))
    else:
        again = reopened(getattr(fit, way), tmp_path / "modèle 1.nc")
    spec = published_spec(fit.spec, fit.cohort) if way == "publish" else fit.spec
    assert (again.spec, again.diagnostics) == (spec, fit.diagnostics)
    for found, expected in zip(answers(again), answers(fit), strict=True):
        pd.testing.assert_frame_equal(found, expected)
    if way != "publish":
        assert again.idata.identical(fit.idata) and again.notes == fit.notes
        pd.testing.assert_frame_equal(again.subjects.summary(), fit.subjects.summary())
        pd.testing.assert_frame_equal(again.subjects.survival(FEW), fit.subjects.survival(FEW))


# By format version: one subject's curves, and another's chance of survival.
KNOWN_ANSWERS = {
    1: ([6.738103, 1.733858, 0.5169231, 0.5891032, 0.3169368, 2656.014], 0.5189367),
    2: ([4.688556, 1.787404, 0.7387797, 0.6201431, 0.3591006, 2631.587], 0.9135205),
    3: ([3.785545, 1.789774, 0.6701269, 0.678857, 0.3903776, 2635.191], 0.3475877),
    4: ([15.19083, 1.871462, 0.5653538, 0.9372193, 0.2861536, 2969.281], 0.07937415),
}


@pytest.mark.filterwarnings("ignore::pmprog.ConvergenceWarning")
@pytest.mark.parametrize("version", range(1, files.FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", ["fit.nc", "model.nc"])
def test_files_of_every_format_version_open_and_give_their_known_answers(name, version):
    """The files hold a few draws of a fit to `full_cohort`. They must never be written again."""
    fit = pmprog.load(Path(__file__).with_name(f"format_{version}") / name)
    assert fit.spec.feature_speeds == bool(fit.spec.timing.entry_effect) == (version >= 2)
    assert fit.spec.names == fits.NAMES and fit.spec.causes.terminal == (True, False)
    assert fit.spec.priors == {"tau_std": MODEL.priors["tau_std"]}
    assert fit.arrival.shape == (4, 7) and fit.spec.n_subtypes == 2
    known = {"ID": ["P"], "tau": 70, "xi": 0.2, "sources_0": 1, "sources_1": -1}
    known |= dict.fromkeys(fit.population.model.trait_labels[4:], 0.5)
    people = fit.subjects_from(pd.DataFrame(known | {"group": 1, "arm": "β/δ", "noise": 55}))
    curves = people.estimate(pd.DataFrame({"ID": ["P"], "TIME": 72}))["mean"]
    expected, survival = KNOWN_ANSWERS[version]
    np.testing.assert_allclose(curves, expected, rtol=1e-5)
    assert len(fit.personalize(fit.simulate(3, seed=0), seed=0, draws=50).summary()) == 3
    if name == "fit.nc":
        later = pd.DataFrame({"ID": ["site/é s00001"], "TIME": 80})
        assert fit.subjects.survival(later)["probability"][0] == pytest.approx(survival, rel=1e-5)


@pytest.mark.filterwarnings("ignore::pmprog.ConvergenceWarning")
def test_a_line_that_took_the_shared_speed_keeps_its_answers(tmp_path):
    """The figures are those of the release that wrote the file."""
    old = pmprog.load(Path(__file__).with_name("format_2") / "shared_speed.nc")
    for fit in (old, reopened(old.save, tmp_path / "fit.nc")):
        curves = fit.subjects.estimate(fit.subjects.ahead(1))["mean"]
        np.testing.assert_allclose(curves[:2], [0.6531321, 0.5675191], rtol=1e-6)
        assert fit.add_log_likelihood()["log_likelihood"]["y"].sum() == pytest.approx(245.73918)


@pytest.mark.filterwarnings("ignore::pmprog.ConvergenceWarning")
def test_a_file_with_the_six_terms_keeps_its_answers():
    """The figures are those of the release that wrote the file."""
    subjects = pmprog.load(Path(__file__).with_name("format_4") / "six_terms.nc").subjects
    curves = subjects.estimate(subjects.ahead(1))["mean"]
    np.testing.assert_allclose(curves[:3], [0.57047583, 29.484182, -0.04521478], rtol=1e-6)


def test_a_model_with_every_option_pickles():
    assert pickle.loads(pickle.dumps(MODEL)) == MODEL


def test_a_published_model_holds_nothing_about_any_subject(tmp_path):
    fit, path = fits.full(), tmp_path / "model.nc"
    published = reopened(fit.publish, path)
    assert b"s000" not in path.read_bytes()
    groups, _, settings = files.read_tree(path)
    numbers = []
    json.loads(json.dumps(settings), parse_float=lambda text: numbers.append(float(text)))
    for data in groups.values():
        assert not {"subject", "visit", "cell"} & set(data.dims)
        numbers += [x for variable in data.values() for x in variable.values.ravel()]
    private = [VISITS[["TIME", "EVENT_TIME", "noise", "y3", fits.NAMES[5]]], fits.draws(fit, "tau")]
    assert not any(np.isin(numbers, values).any() for values in private)
    with pytest.raises(InputError, match="population only"):
        published.add_log_likelihood()


@pytest.mark.parametrize("level", ["a reference level", "z last"])
def test_the_slopes_of_entry_time_say_nothing_of_a_rare_levels_subject(level):
    visits = fits.plain_cohort()
    rare = visits["ID"] == "s00000"
    visits["site"] = np.where(rare, level, np.where(visits["group"], "north", "south"))
    model = pmprog.LogisticModel(["y0", "y1"], covariates="site + noise", classic=True)
    first, second = (
        model.prepare(visits.assign(TIME=visits["TIME"] + delay * rare)).spec.timing.entry_effect
        for delay in (0, 5)
    )
    assert first == second and 0 < np.abs(first).max() < 5


@pytest.mark.parametrize(
    ("formula", "odd", "alone"),
    [
        ("site", "a reference level", True),
        ("site", "z last", True),
        ("site * noise", "north", False),
        ("noise + carrier", "north", True),
        ("noise + dose", "north", True),
        ("site + I(noise * 1e9)", "north", False),
    ],
)
def test_a_subject_who_alone_determines_an_effect_is_found(formula, odd, alone):
    visits = fits.plain_cohort()
    rare = visits["ID"] == "s00003"
    visits["site"] = np.where(rare, odd, np.where(visits["group"], "north", "south"))
    visits["carrier"], visits["dose"] = 1 * rare, visits["group"] + 500.5 * rare
    cohort = (
        pmprog.LogisticModel(["y0", "y1"], covariates=formula, classic=True).prepare(visits).cohort
    )
    assert cohort.ids[determining(cohort.x)].tolist() == ["s00003"] * alone


def test_a_rare_levels_subject_is_kept_out_of_what_is_published(tmp_path):
    visits = Truth(("gaussian",) * 2).cohort(80)[0]
    visits["site"] = np.where(visits["ID"] == "s00000", "rare", "common")
    fit = pmprog.LogisticModel(covariates="site", classic=True).fit(visits, seed=0, progress=False)
    with pytest.raises(InputError, match=r"'site'.*'s00000' alone"):
        fit.publish(tmp_path / "model.nc")
    assert not list(tmp_path.iterdir())
    people = fit.subjects
    cohort = people.cohort
    later = replace(people, cohort=replace(cohort, time=cohort.time + 5 * (cohort.subject == 0)))
    np.testing.assert_allclose(regress_entry(people), regress_entry(later), atol=1e-9)
    assert np.abs(regress_entry(people)[:, 3]).max() < 1e-3


@pytest.mark.parametrize(
    "term",
    [
        "I(open('{}', 'w'))",
        "{{open('{}', 'w')}}",
        "C(group, open('{}', 'w'))",
        "log(noise.to_csv('{}'))",
        "I(`noise` + np.save('{}', 1))",
    ],
)
def test_a_formula_in_a_file_never_runs_code(term, tmp_path):
    path = tmp_path / "model.nc"
    fits.full().publish(path)
    groups, kind, settings = files.read_tree(path)
    settings["spec"]["covariates"]["formula"] += " + " + term.format(tmp_path / "written")
    files.write_tree(path, groups, kind, settings)
    for use in (lambda fit: fit.personalize(FEW), lambda fit: fit.simulate(3)):
        with pytest.raises(InputError, match="not allowed"):
            use(pmprog.load(path))
    assert list(tmp_path.iterdir()) == [path]
