from pathlib import Path

import pytest

from pmprog import Event, Feature, LinearModel, Prior, read_visits
from pmprog.cli import options
from pmprog.cli.parser import parse
from pmprog.data.options import Reading

CONFIG = """
time = "age"
missing = { MMSE = [-4, "ND"] }
curve = "linear"
source_dimension = 2
covariates = "male"
subtypes = 2
draws = 50
event = { time = "end", observed = "dead", terminal = [1] }

[features]
MMSE = { best = 30, worst = 0, abnormal = 24, step = 0.5, family = "score" }
tau = { direction = "rises", valid = [0, inf], detection_limits = [8, 1700] }

[priors]
log_g_std = 0.1
tau_std = { distribution = "LogNormal", mu = 2, sigma = 0.5 }
"""


def settle(line):
    args = parse(["check", "visits.csv", *line.split()])
    return options.settle(args, args.config)


def test_repeated_covariate_flags_add_up():
    assert settle("--covariates male --covariates site*age")["covariates"] == "male + site*age"


def test_a_file_holds_every_kind_of_option_and_flags_override_it():
    Path("c.toml").write_text(CONFIG, encoding="utf-8-sig")
    chosen = settle("--config c.toml --sources 0 --feature MMSE=28:0 --feature FAQ")
    assert options.model(chosen) == LinearModel(
        {
            "MMSE": Feature(28, 0, abnormal=24, step=0.5, family="score"),
            "tau": Feature(direction="rises", valid=(0, None), detection_limits=(8, 1700)),
            "FAQ": Feature(),
        },
        source_dimension=0,
        covariates="male",
        event=Event("end", "dead", terminal=[1]),
        subtypes=2,
        priors={"log_g_std": 0.1, "tau_std": Prior("LogNormal", mu=2, sigma=0.5)},
    )
    reading = {"time": "age", "missing": {"MMSE": [-4, "ND"]}}
    assert options.arguments(read_visits, chosen) == reading
    assert options.arguments(LinearModel.fit, chosen) == {"draws": 50}


def test_negative_numbers_are_values():
    chosen = settle(
        "--missing -4 --missing -9.5,ND --feature x=-1:5 --feature a=b=falls --event t,d"
    )
    assert chosen["missing"] == [-4, -9.5, "ND"]
    model = options.model(chosen)
    assert model.features == {"x": Feature(-1, 5), "a=b": Feature(direction="falls")}
    assert model.event == Event("t", "d")


def test_feature_speeds_come_from_the_flag_or_the_file():
    Path("c.toml").write_text("feature_speeds = true")
    found = [options.model(settle(line)) for line in ("", "--feature-speeds", "--config c.toml")]
    assert [model.feature_speeds for model in found] == [False, True, True]


def test_check_prints_what_was_understood(run, visits):
    visits.fillna(-4).to_csv("coded.csv", index=False)
    result = run("check coded.csv --missing -4 --feature MMSE=30:0 --covariates carrier")
    assert result.status == 0 and "Subjects: 40" in result.out and "score" in result.out
    assert f"MMSE ({visits['MMSE'].isna().sum()})" in result.out


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("sources = 2", "Did you mean 'source_dimension'"),
        ("features.MMSE = {best = 30, wrost = 0}", "Did you mean 'worst'"),
        ("features.MMSE = {best = 30}", "Feature 'MMSE': Give both"),
        ("features.MMSE = [30, 0]", "must be a table"),
        ("features = 3", "must be a table"),
        ("features = ['absent']", "absent"),
        ("event = {tme = 'end'}", "Did you mean 'time'"),
        ("event = {time = 3}", "in quotes"),
        ("priors.tau_std = {mu = 2}", "distribution"),
        ("priors.tau_std = 2", "must be a table"),
        ("curve = 'cubic'", "shared_speed"),
        ("id = 3", "in quotes"),
        ("subtypes = 'two'", "whole number"),
        ("time = age", "not valid TOML"),
    ],
)
def test_a_wrong_file_names_its_fault(config, cause, run):
    Path("c.toml").write_text(config)
    assert run("check visits.csv --config c.toml").refused(cause)


def test_the_options_for_exports_are_the_same_in_a_file_and_as_flags():
    Path("c.toml").write_text(
        'time = ["Y", "M"]\ntall = ["test", "value"]\nwide = true\nsubjects = "s.csv"\n'
        'where = { state = "OFF" }\nmissing = { x = [9] }\nfeatures.DX.levels = ["CN", "AD"]\n'
        'event = { time = "end", observed = "CNSR", censored = 1 }'
    )
    flags = (
        "--time Y,M --tall test,value --wide --subjects s.csv --where state=OFF --missing x=9 "
        "--feature DX=CN,AD --event end,CNSR --censored 1"
    )
    for chosen in settle("--config c.toml"), settle(flags):
        assert Reading(**options.arguments(read_visits, chosen)) == Reading(
            time="Y,M",
            tall=("test", "value"),
            wide=True,
            subjects="s.csv",
            where={"state": "OFF"},
            missing={"x": 9},
        )
        model = options.model(chosen)
        assert (model.features["DX"].levels, model.event.no_event) == (("CN", "AD"), ("1",))


def test_labels_are_the_same_in_a_file_and_as_flags():
    Path("c.toml").write_text(
        'time_label = "Age"\nfeatures.MMSE = { label = "Score", unit = "points" }\n'
        'event = { time = "end", observed = "status", names = { 2 = "death" } }'
    )
    flags = (
        "--time-label Age --feature MMSE --label MMSE=Score --unit MMSE=points "
        "--event end,status --event-names 2=death"
    )
    for chosen in settle("--config c.toml"), settle(flags):
        model = options.model(chosen)
        assert model.features == {"MMSE": Feature(label="Score", unit="points")}
        assert model.event.names == {"2": "death"}
        assert options.arguments(read_visits, chosen) == {"time_label": "Age"}
