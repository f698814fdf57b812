"""Treatments, adjustments and sites, on simulated cohorts and on two real ones.

`python -m tests.calibration.treatment [--runs N] [--jobs N] [--model NAME] [check ...]`
"""

import time
import warnings
from argparse import ArgumentParser
from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
from scipy import stats

from pmprog import ConvergenceWarning, Feature, LogisticModel, Treatment, plan_trial
from pmprog.resources import task
from tests import cohorts, treated
from tests.calibration.trial import ancova, mmrm
from tests.treated import FEATURES, FOR_TRIALS, Trial, medicated, multicentre

MODELS = {"default": {}, "short": {}, "smooth": FOR_TRIALS, "classic": {"classic": True}}
SHORT = {"chains": 1, "draws": 400, "tune": 50, "max_rounds": 1}
"""For the default model at a fifth of the cost. So few draws seldom count as converged."""
ARM = Treatment("arm", "slowing", randomised=True)
TRUTHS = {
    "the model's curve": {},
    "another curve": {"other_curve": True},
    "a placebo effect": {"placebo": 0.15},
    "practice effects": {"practice": 0.15},
}
ADJUSTED = FEATURES | {
    "y0": Feature(valid=(-1, 2), adjust="head"),
    "y1": Feature(valid=(-1, 2), adjust="retest"),
}


def fit(model, visits, seed, features=FEATURES, **options):
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # convergence is counted
        unfitted = LogisticModel(features, **MODELS[model], **options)
        return unfitted.fit(
            visits, seed=seed, cores=1, progress=False, **SHORT if model == "short" else {}
        )


def effect_of(fitted, horizon):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return fitted.treatment_effect(horizon)


def covered(row, truth):
    return np.mean((row["lower"] <= truth) & (truth <= row["upper"]))


def mean_of(function, runs, *arguments):
    """The mean over seeds of each result, and the standard error of any `estimate`."""
    found = pd.DataFrame(joblib.Parallel()(task(function, *arguments, i) for i in range(runs)))
    error = {"its error": found["estimate"].sem()} if "estimate" in found else {}
    return {"runs": runs, **found.astype(float).mean(), **error}


def usual_tests(visits):
    """Whether ANCOVA and the repeated-measures model reject, on `y0` at the last visit."""
    wide = visits.pivot(index=["ID", "arm"], columns="TIME", values="y0")
    baseline, change = wide[0].to_numpy(), wide.sub(wide[0], axis=0).to_numpy()[:, 1:]
    x = np.c_[np.ones(len(wide)), wide.index.get_level_values("arm"), baseline][None]
    y, seen = np.nan_to_num(change)[None], ~np.isnan(change)[None]
    scores = {"ANCOVA": ancova(x, y[..., -1:], seen[..., -1:]), "MMRM": mmrm(x, y, seen)}
    dof = seen[..., -1].sum() - 3
    return {f"{n} rejects": 2 * stats.t.sf(abs(t[0]), dof) < 0.05 for n, t in scores.items()}


def one_trial(model, trial, n, seed):
    visits = trial.visits(n, seed)
    fitted = fit(model, visits, seed, treatment=ARM)
    table = effect_of(fitted, 1.5)
    return {
        "estimate": table["median"]["speed_ratio"],
        "ratio covered": covered(table.loc["speed_ratio"], trial.ratio),
        "time covered": covered(table.loc["time_saved"], 1.5 * (1 - trial.ratio)),
        "differences covered": covered(table[2:], trial.difference(1.5)),
        "rejects": 1 - covered(table.loc["speed_ratio"], 1),
        **usual_tests(visits),
        "converged": fitted.diagnostics.converged,
    }


def recovery(model, runs):
    """A speed ratio of 0.7, in 600 subjects. Wanted: within 0.02, and 92% to 98% covered."""
    return {name: mean_of(one_trial, runs, model, Trial(**x), 600) for name, x in TRUTHS.items()}


def no_effect(model, runs):
    """Wanted: 3% to 7.5% reject."""
    return {n: mean_of(one_trial, runs, model, Trial(1.0, **x), 600) for n, x in TRUTHS.items()}


def real_cohort(name):
    if name == "PAQUID":
        return cohorts.paquid(), cohorts.declare(cohorts.PAQUID_ENDS)
    return cohorts.pbcseq(), cohorts.declare(cohorts.PBC_ENDS)


def one_split(model, name, seed):
    visits, features = real_cohort(name)
    subject = visits.groupby("ID").ngroup()
    arm = np.random.default_rng(seed).permutation(subject.max() + 1) % 2
    fitted = fit(model, visits.assign(arm=arm[subject]), seed, features, treatment=ARM)
    ratio = effect_of(fitted, 5).loc["speed_ratio"]
    found = {"estimate": ratio["median"], "rejects": 1 - covered(ratio, 1)}
    return found | {"converged": fitted.diagnostics.converged}


def splits(model, runs):
    """Real cohorts, split into two arms at random. Wanted: 3% to 7.5% reject."""
    return {name: mean_of(one_split, runs, model, name) for name in ("PAQUID", "pbcseq")}


def power(model, runs):
    """A speed ratio of 0.8. Wanted: the usual tests' power with half the subjects.

    `planned` is `plan_trial`'s power for the model, from a fit to a larger simulated trial.
    """
    trial = Trial(0.8)
    pilot = fit(model, replace(trial, ratio=1.0).visits(2000, runs), 0, treatment=ARM)
    options = {"slowing": 0.2, "schedule": trial.times, "dropout": 0.19}
    plan = plan_trial(pilot, "y0", 1.5, analysis="progression", **options)
    return {
        n: mean_of(one_trial, runs, model, trial, n) | {"planned": plan.power(n)["mean"].iloc[0]}
        for n in (150, 300, 600)
    }


def one_medicated(model, ratio, seed):
    visits, crossing = medicated(400, seed, ratio)
    fitted = fit(model, visits, seed, treatment=Treatment("drug", "both"))
    summary = fitted.summary()
    return {
        "estimate": summary["median"]["speed_ratio[drug]"],
        "ratio covered": covered(summary.loc["speed_ratio[drug]"], ratio),
        "relief covered": covered(summary.filter(like="relief", axis=0), 0.7),
        "crossings covered": covered(fitted.subjects.crossing("y0", 0.6, 0.95), crossing),
        "converged": fitted.diagnostics.converged,
    }


def medication(model, runs):
    """A drug that starts after a poor score, by its true speed ratio. Wanted: 95% covered."""
    return {ratio: mean_of(one_medicated, runs, model, ratio) for ratio in (1.0, 0.7)}


def one_multicentre(model, n_sites, seed):
    offsets = np.random.default_rng(seed).normal(0, 0.3, (n_sites, 3))
    visits = multicentre(max(400, 5 * n_sites), seed, offsets)
    fitted = fit(model, visits, seed, ADJUSTED, groups="site")
    summary, centred = fitted.summary(), (offsets - offsets.mean(0)).ravel()
    return {
        "head size covered": covered(summary.loc["adjust_effect[head, y0]"], treated.HEAD_SIZE),
        "practice covered": covered(summary.loc["adjust_effect[retest, y1]"], treated.PRACTICE),
        "offsets covered": covered(summary.filter(like="group_offset", axis=0), centred),
        "converged": fitted.diagnostics.converged,
    }


def nuisance(model, runs):
    """Head size, practice and sites, by the number of sites. Wanted: 95% covered."""
    counts = {10: runs, 200: max(runs // 20, 1)}
    return {n: mean_of(one_multicentre, count, model, n) for n, count in counts.items()}


def one_pair_of_sites(model, groups, seed):
    visits = multicentre(400, seed, np.array([[0, 0, 0], [0.6, 0, 0.4]]), nuisance=False)
    fitted = fit(model, visits, seed, covariates={"speed": "site"}, groups=groups)
    row = fitted.summary().loc["xi_effect[site[T.site 001]]"]
    found = {"estimate": row["median"], "zero covered": covered(row, 0)}
    return found | {"converged": fitted.diagnostics.converged}


def offset(model, runs):
    """The log speed of one of two sites, which differ by an offset alone. Wanted: 0."""
    cases = {"not declared": None, "declared": "site"}
    return {name: mean_of(one_pair_of_sites, runs, model, x) for name, x in cases.items()}


def one_incomplete(model, missing, seed):
    trial = Trial().visits(600, seed)
    subject, rng = trial.groupby("ID").ngroup(), np.random.default_rng(seed)
    lacks = rng.random(600) < 0.3
    visits = trial.assign(carrier=trial["arm"].mask(lacks[subject]))
    fitted = fit(model, visits, seed, covariates="carrier", missing_covariates=missing)
    row = fitted.summary().loc["xi_effect[carrier]"]
    found = {"estimate": row["median"], "sd": row["sd"], "covered": covered(row, np.log(0.7))}
    return found | {"converged": fitted.diagnostics.converged}


def incomplete(model, runs):
    """A yes/no covariate with an effect of -0.357 on the log speed, which 30% lack."""
    return {x: mean_of(one_incomplete, runs, model, x) for x in ("drop", "model")}


def real_arm(model, runs):
    """D-penicillamine against placebo in pbcseq. Wanted: no clear effect, as published."""
    visits, features = real_cohort("pbcseq")
    fitted = fit(model, visits, 0, features, treatment=Treatment("trt", "slowing", True))
    print(fitted.diagnostics)
    return effect_of(fitted, 5).to_dict("index")


def cost(model, runs):
    """Processor time, over that of the same cohort's fit without the term. Wanted: under 1.3."""
    offsets = np.random.default_rng(0).normal(0, 0.3, (10, 3))
    cases = {
        "an arm": (Trial().visits(600, 0), {"treatment": ARM}),
        "a drug": (medicated(600, 0)[0], {"treatment": Treatment("drug", "both")}),
        "two adjustments": (multicentre(600, 0, 0 * offsets), {"features": ADJUSTED}),
        "ten sites": (multicentre(600, 0, offsets, nuisance=False), {"groups": "site"}),
    }

    def seconds(visits, **options):
        fit(model, visits, 0, **options)  # it compiles
        start = time.process_time()
        for seed in range(repeats):
            fit(model, visits, seed, **options)
        return (time.process_time() - start) / repeats

    repeats = min(runs, 10)
    times = {name: (seconds(x), seconds(x, **options)) for name, (x, options) in cases.items()}
    return {name: {"without": a, "with": b, "ratio": b / a} for name, (a, b) in times.items()}


CHECKS = [recovery, no_effect, splits, power, medication, nuisance, offset, incomplete]
CHECKS += [real_arm, cost]


def main(runs=200, jobs=-1, model="default", checks=()):
    for check in (check for check in CHECKS if check.__name__ in checks or not checks):
        print(f"\n{check.__name__}: {check.__doc__.splitlines()[0]}", flush=True)
        with joblib.parallel_config(n_jobs=jobs):
            table = pd.DataFrame.from_dict(check(model, runs), orient="index")
        print(table.round(3).to_string(), flush=True)


if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("checks", nargs="*", choices=[check.__name__ for check in CHECKS])
    parser.add_argument("--runs", type=int, default=200, help="cohorts for each row")
    parser.add_argument("--jobs", type=int, default=-1, help="fits at once")
    parser.add_argument("--model", choices=MODELS, default="default")
    main(**vars(parser.parse_args()))
