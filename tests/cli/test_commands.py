import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pmprog
from pmprog.model.spec import EXTRAS
from tests.outside import outside

FILES = {"fit.nc", "model.nc", "summary.csv", "subjects.csv", "report.html"}


def imported_by(*words):
    command = [sys.executable, "-X", "importtime", "-m", "pmprog", *map(str, words)]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in log.splitlines()}


def test_help_imports_no_numerical_library():
    modules = imported_by("fit", "--help")
    assert "pmprog.cli" in modules and not modules & {"numpy", "pandas", "rich"}


def test_forecast_imports_no_sampler(model_file):
    pmprog.load(model_file).personalize("visits.csv", draws=1)  # fills the cache
    modules = imported_by(
        "forecast", model_file, "visits.csv", "--horizon", 1, "--report", "p.html"
    )
    assert "llvmlite" in modules and not modules & {"pymc", "pytensor", "nutpie", "numba"}
    assert "research" in Path("p.html").read_text()


def test_fit_writes_its_five_files(fitted):
    folder, result = fitted
    assert result.status == 0 and {path.name for path in folder.iterdir()} >= FILES
    assert "Converged" in result.out and "Writing" in result.err and "Writing" not in result.out
    saved = pmprog.load(folder / "fit.nc")
    pd.testing.assert_frame_equal(pd.read_csv(folder / "summary.csv", index_col=0), saved.summary())
    assert pd.read_csv(folder / "subjects.csv")["ID"].tolist() == saved.subjects.ids.tolist()
    assert pmprog.load(folder / "model.nc").cohort is None


def test_an_unconverged_demo_is_saved_and_may_be_replaced(run, monkeypatch):
    small = pmprog.example_cohort(20)
    monkeypatch.setattr("pmprog.example.example_cohort", lambda: small)
    monkeypatch.setattr("pmprog.inference.diagnostics.MIN_ESS", 10**9)
    monkeypatch.setattr(pmprog.Fit, "report", lambda fit, path: path.write_text("new"))
    monkeypatch.setitem(pmprog.LogisticModel.fit.__kwdefaults__, "max_rounds", 1)
    result = run("demo --classic --draws 20")
    assert result.status == 3 and "NOT CONVERGED" in result.out and "simulated" in result.out
    assert not pmprog.load("demo/fit.nc").diagnostics.converged
    Path("demo/report.html").write_text("old")
    assert run("demo --classic --draws 20").status == 3
    assert Path("demo/report.html").read_text() == "new"


@pytest.mark.parametrize("command", ["demo", "fit visits.csv --feature FDG=1.6:0.6 --out x"])
def test_the_default_model_has_every_term_unless_told_otherwise(command, run, monkeypatch):
    found = []
    monkeypatch.setattr(
        pmprog.LogisticModel, "fit", lambda _, data, **__: sys.exit(found.append(data.spec.extras))
    )
    for flags in ("", "--classic", "--without drift,shape"):
        run(f"{command} {flags}")
    assert found == [EXTRAS, (), ("entry", "correlation", "own_slopes", "scatter")]


def test_validate_matches_the_python_call(run, model_file):
    (others := pmprog.example_cohort(30, seed=5)).to_csv("others.csv", index=False)
    line = f"validate {model_file} others.csv --landmarks 1,2 --since-entry --horizons 3 --out v"
    result = run(line)
    expected = pmprog.load(model_file).validate(others, [1, 2], 3, since_entry=True)
    assert result.status == 0 and "last_value_error" in result.out
    pd.testing.assert_frame_equal(pd.read_csv("v/forecasts.csv", index_col=0), expected.forecasts)
    assert "Forecasts" in Path("v/validation.html").read_text()
    assert not Path("v/events.csv").exists() and run(line).refused("--overwrite")
    assert run(f"{line} --out {model_file.parent}").refused("results of pmprog fit")


def test_forecast_matches_the_python_call(run, model_file, visits):
    table = run(f"forecast {model_file} visits.csv --horizon 1,2.5 --seed 3 --prob 0.5").table
    times = table[["ID", "TIME", "horizon"]].drop_duplicates()
    last = visits.groupby("ID")["TIME"].max()
    np.testing.assert_allclose(times["TIME"], np.add.outer(last.to_numpy(), [1, 2.5]).ravel())
    assert times["horizon"].tolist() == [1, 2.5] * 40
    expected = pmprog.load(model_file).personalize(visits, seed=3).forecast(times, 0.5)
    pd.testing.assert_frame_equal(table.drop(columns="horizon"), expected)


def test_forecast_takes_other_columns_and_keeps_ids_inert(run, model_file):
    Path("new.csv").write_text("who,when,MMSE,FDG\n=1+1,70,28,-4\n=1+1,71,27,1.3\n")
    line = f"forecast {model_file} new.csv --horizon 2 --id who --time when"
    assert run(line).refused("-4")
    assert run(f"{line} --missing -4").table[["ID", "TIME"]].values.tolist() == [["'=1+1", 73]] * 2


@pytest.fixture
def dated_model(model_file, visits):
    """A model with the reading options of a cohort whose dates show that the day comes first."""
    seen = pd.Timestamp("1950-01-20") + pd.to_timedelta(visits["TIME"] * 365.25, "D")
    table = visits.drop(columns="TIME").assign(seen=seen.dt.strftime("%d/%m/%Y"), born="20/01/1950")
    reading = pmprog.read_visits(table, time="seen", birth_date="born").attrs["pmprog"]["options"]
    model = pmprog.load(model_file)
    model.spec.reading.clear()
    model.spec.reading.update(reading)
    model.publish("dated.nc")
    Path("one.csv").write_text("ID,seen,born,MMSE,FDG\nP1,02/03/2022 00:00,02/03/1950,28,1.3\n")
    return pmprog.load("dated.nc")


def test_one_patients_ambiguous_dates_need_a_flag(run, dated_model):
    line = "forecast dated.nc one.csv --horizon 1"
    assert run(line).refused("two digits. (Here: --date-format.)")
    assert run(f"{line} --date-format %m/%d/%Y").table["TIME"].tolist() == [73, 73]


def test_one_patients_ambiguous_dates_name_the_python_call(dated_model):
    with pytest.raises(pmprog.InputError, match="ambiguous") as refusal:
        dated_model.personalize("one.csv")
    call = str(refusal.value).rpartition(": ")[2].rstrip(".").replace("...", "'%m/%d/%Y'")
    people = dated_model.personalize(eval(call, {"pmprog": pmprog, "table": "one.csv"}), seed=0)
    with pytest.raises(pmprog.InputError, match=r"ambiguous\. Write dates as 2024-01-31"):
        people.forecast(pd.DataFrame({"ID": ["P1"], "seen": "02/03/2026"}))
    table = people.forecast(pd.DataFrame({"ID": ["P1"], "seen": "2026-02-03"}))
    assert table["TIME"].tolist() == [76, 76]


def test_an_age_at_entry_stands_in_for_the_models_birth_date(run, dated_model):
    Path("one.csv").write_text("ID,seen,age,MMSE,FDG\nP1,2022-02-03,70,28,1.3\n")
    table = run("forecast dated.nc one.csv --horizon 1 --baseline-age age").table
    assert table["TIME"].tolist() == [71, 71]


def test_an_event_model_forecasts_the_chance_of_no_event(run, visits, monkeypatch):
    monkeypatch.setattr(pmprog.Fit, "report", lambda fit, path: path.touch())
    own = visits.groupby("ID").transform("max")
    visits.assign(end=own["TIME"] + 0.3, dead=(own["FAQ"] > 20) * 1).to_csv("e.csv", index=False)
    line = "fit e.csv --feature FDG=1.6:0.6 --event end,dead --classic --seed 0 --out e"
    assert run(line).status == 0
    table = run("forecast e/model.nc visits.csv --horizon 0,1,5 --seed 0").table
    free = table["event_free"].to_numpy().reshape(40, 3)
    assert (free[:, 0] == 1).all() and (np.diff(free) < 0).all()


def test_simulate_repeats_with_a_seed(run, model_file):
    line = f"simulate {model_file} --subjects 5 --schedule 0,1,2 --seed 1"
    result = run(line)
    assert result.table.columns.tolist() == ["ID", "TIME", "MMSE", "FDG"]
    assert len(result.table) == 15
    assert run(f"{line} --out s.csv").out == "" and Path("s.csv").read_text() == result.out
    assert run(f"{line} --out s.csv").refused("--overwrite")


def test_a_leaspy_model_simulates_and_forecasts_in_own_units(run):
    model = f"{outside('leaspy/models/joint_diagonal.json')} --feature Y0=30:0"
    result = run(f"simulate {model} --subjects 3 --seed 0 --out new.csv")
    assert result.status == 0 and "warning" in result.err and "event model is not" in result.err
    highest = run(f"forecast {model} new.csv --horizon 1").table.groupby("feature")["upper"].max()
    assert highest["Y0"] > 1 >= highest["Y1"]


def test_compare_crosses_files_with_sources(run):
    for name in ("logistic", "linear"):
        scales = "FAQ = {best=0, worst=30, family='gaussian'}\nFDG = {best=1.6, worst=0.6}"
        Path(f"{name}.toml").write_text(f"curve = '{name}'\n[features]\n{scales}")
    line = "compare visits.csv --config logistic.toml --config linear.toml --folds 2 --seed 0"
    names = run(f"{line} --classic --sources 0").table.iloc[:, 0]
    assert names.tolist() == ["logistic.toml sources=0", "linear.toml sources=0"]
    Path("linear.toml").write_text("missing = [0]")
    assert run(line).refused("reads the table differently")
    assert run("compare visits.csv --sources 1").refused("two models")


def test_trial_matches_the_python_call(run, model_file):
    design = "--outcome MMSE --duration 2 --entry MMSE=20:26 --entry TIME=:85 --enrichment 0.5"
    result = run(f"trial {model_file} {design} --no-rebaseline --out sizes.csv")
    entry = {"MMSE": (20, 26), "TIME": (None, 85)}
    fit = pmprog.load(model_file)
    plan = pmprog.plan_trial(fit, "MMSE", 2, entry=entry, enrichment=0.5, rebaseline=False)
    assert (result.status, result.out) == (0, f"{plan}\n")
    assert pd.read_csv("sizes.csv", index_col=0).loc[0.5, "n"] == plan.n


def test_classify_names_the_class(run, model_file):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    labels = np.where(x + rng.logistic(size=200) > 0, "yes", "no")
    table = pd.DataFrame({"id": range(200), "x": x, "site": "A", "ill": labels})
    table.to_csv("cases.csv", index=False)
    result = run("classify cases.csv --target ill --ignore site --seed 0 --out odds")
    assert result.status == 0 and "for ill = yes" in result.out
    summary = pd.read_csv("odds/summary.csv", index_col=0)
    assert summary.loc["weights[x]", "odds_ratio_lower"] > 1
    assert pmprog.load("odds/classifier.nc").feature_names_in_.tolist() == ["x"]
    assert run("simulate odds/classifier.nc").refused("is a classifier")
    line = f"classify cases.csv --target ill --overwrite --out {model_file.parent}"
    assert run(line).refused("results of pmprog fit")


def test_classify_numbers_rows_as_the_file_does(run):
    Path("cases.csv").write_text("Cases\nx,ill\n1,yes\n2,no\n,yes\n3,no\n")
    assert run("classify cases.csv --target ill --out odds").refused("'x' is empty (NaN) on line 5")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("check nowhere.csv", "nowhere.csv"),
        ("check visits.csv --time age", "age"),
        ("fit visits.csv --feature MMSE --out results", "BEST:WORST"),
        ("fit visits.csv --feature MMSE=30:0 --sources 2 --out results", "too many"),
        ("compare visits.csv --sources 0,1 --seed -1", "seed"),
        ("classify visits.csv --target ill --out results", "ill"),
        ("forecast unopened.nc visits.csv --horizon -1,2", "horizons, none negative; got [-1.0"),
        ("forecast unopened.nc visits.csv --horizon 1,inf", "A horizon must be"),
        ("forecast {model} visits.csv --horizon one", "--horizon"),
        ("forecast {model} visits.csv --horizon 1 --seed -1", "seed"),
        ("forecast {model} visits.csv --horizon 1 --out visits.csv --overwrite", "an input"),
        ("forecast visits.csv visits.csv --horizon 1", "cannot be read as a pmprog file"),
        ("validate {model} visits.csv --landmarks 2", "nothing to score"),
        ("check visits.csv --label MMSE=Score", "needs a --feature"),
        ("check visits.csv --event-names death", "needs --event"),
        ("simulate {model} --feature MMSE=30:0", "for Leaspy models"),
        ("trial {model} --outcome FAQ --duration 2", "not a feature"),
        ("simulate {model} --subjects 0", "n_subjects"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(line, cause, run, model_file):
    assert run(line.format(model=model_file)).refused(cause)
    assert [path.name for path in Path().iterdir()] == ["visits.csv"]


def test_a_fit_to_an_export_reads_new_visits_and_simulates_in_its_labels(run, visits):
    own = visits.groupby("ID").max()
    stage = pd.cut(visits["FAQ"], [-1, 5, 15, 30], labels=["CN", "MCI", "AD"])
    tall = visits[["ID", "TIME", "FDG"]].assign(DX=stage).melt(["ID", "TIME"], var_name="test")
    tall.to_csv("tall.csv", index=False)
    pd.DataFrame({"end": own["TIME"] + 0.3, "CNSR": 1 * (own["FAQ"] < 20)}).to_csv("ends.csv")
    reading = "tall.csv --tall test,value --subjects ends.csv"
    model = "--feature DX=CN,MCI,AD --feature FDG=1.6:0.6 --event end,CNSR --censored 1"
    assert run(f"fit {reading} {model} --classic --seed 0 --out e").status == 0
    assert "Rows merged" in Path("e/report.html").read_text()
    tall.assign(ID="new" + tall["ID"]).to_csv("new.csv", index=False)
    forecasts = run("forecast e/model.nc new.csv --horizon 1 --seed 0").table
    assert forecasts["feature"].tolist() == ["DX", "FDG"] * 40
    simulated = pmprog.load("e/model.nc").simulate(100, 0)
    assert set(simulated["DX"]) == {"CN", "MCI", "AD"}
    cause = pmprog.load("e/model.nc").spec.cohort(simulated).events.cause
    assert (cause == 0).tolist() == (simulated.groupby("ID")["CNSR"].first() == 0).tolist()


def test_fit_finds_a_medication_that_it_was_not_told_of(run, visits):
    dose = np.random.default_rng(0).integers(2, size=len(visits))
    visits.assign(dose=dose, FDG=(visits["FDG"] + 0.1 * dose).clip(upper=1.6)).to_csv("dosed.csv")
    result = run(
        "fit dosed.csv --feature MMSE=30:0 --feature FDG=1.6:0.6 --classic --seed 0 --out o"
    )
    assert "with the unused column 'dose'" in result.err
    assert "dosed.csv" not in str(pmprog.load("o/fit.nc").notes)
