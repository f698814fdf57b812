"""The front door of trial planning."""

from collections.abc import Mapping, Sequence

import numpy as np

from pmprog.arguments import fraction, positive, whole
from pmprog.errors import InputError
from pmprog.fit import Fit
from pmprog.resources import single_blas_thread
from pmprog.studies.trial.observed import observed_change
from pmprog.studies.trial.plan import TrialPlan
from pmprog.studies.trial.protocol import (
    ANALYSES,
    Protocol,
    check_pooled,
    criterion,
    follow_up,
    outcome_weights,
    screened_features,
    within,
)
from pmprog.studies.trial.recruitment import Clinic
from pmprog.studies.trial.simulation import simulate_trials

_LARGEST = 10_000_000


def plan_trial(
    fit: Fit,
    outcome: str | Sequence[str] | Mapping[str, float],
    duration: float,
    *,
    slowing: float = 0.25,
    schedule: Sequence[float] | None = None,
    entry: Mapping[str, float | tuple[float | None, float | None]] | None = None,
    dropout: float = 0.0,
    power: float = 0.8,
    alpha: float = 0.05,
    allocation: float = 1.0,
    analysis: str = "ancova",
    prognostic: bool = False,
    enrichment: float | None = None,
    screening: Sequence[str] | None = None,
    rebaseline: bool = True,
    prob: float = 0.9,
    seed: int | None = 0,
) -> TrialPlan:
    """The size of a two-arm trial, and the number to screen, with and without enrichment.

    Args:
        fit: A fitted, published or imported model.
        outcome: The feature whose change from baseline is the endpoint. For a composite, a list of
            features, which are averaged on the model's scale, or a dict of their weights.
        duration: From randomisation to the last visit, in the units of `TIME`.
        slowing: The fraction by which treatment slows progression from randomisation.
        schedule: Follow-up times from randomisation; by default four, evenly spaced. The baseline
            and the visit at `duration` are always there.
        entry: Inclusive ranges at screening, by feature, covariate or `"TIME"`, such as
            `{"MMSE": (20, 26), "TIME": (None, 85), "carrier": 1}`.
        dropout: The share who leave by the end, at random and at a constant rate. The model's
            terminal events come on top.
        power: The wanted chance of a significant result.
        alpha: The two-sided significance level.
        allocation: Treated subjects for each one on placebo.
        analysis: `"ancova"` on the completers' change, `"mmrm"` on every visit, or
            `"progression"` for this model with a randomised `Treatment`, on every feature.
        prognostic: Whether the ANCOVA or MMRM also adjusts for the decline that is forecast at
            screening.
        enrichment: Enrol only this share of the eligible: those forecast to decline most.
        screening: The features that the forecast may use; by default all. It always has `TIME`,
            the covariates and the features in `entry`.
        rebaseline: Measure the baseline afresh. If False, the screening value is the baseline.
        prob: The probability of the posterior intervals.
        seed: The same seed gives the same plan.
    """
    if not isinstance(fit, Fit):
        raise InputError(
            f"plan_trial needs the result of fit, load or from_leaspy; got {type(fit).__name__}."
        )
    if not isinstance(analysis, str) or analysis.lower() not in ANALYSES:
        raise InputError(f"analysis must be one of {list(ANALYSES)}; got {analysis!r}.")
    spec, ranges = fit.spec, criterion(entry, fit.spec)
    protocol = Protocol(
        weights=outcome_weights(outcome, spec),
        schedule=follow_up(schedule, positive("duration", duration)),
        slowing=within("slowing", slowing, 0.01, 1),
        entry=ranges,
        dropout=within("dropout", dropout, 0, 0.95),
        power=within("power", power, 0.5, 0.999),
        alpha=fraction("alpha", alpha),
        allocation=positive("allocation", allocation),
        analysis=analysis.lower(),
        enrichment=1.0 if enrichment is None else within("enrichment", enrichment, 0.05, 1),
        screening=screened_features(screening, ranges, spec),
        rebaseline=bool(rebaseline),
        prognostic=bool(prognostic),
    )
    if protocol.analysis == "progression":
        check_pooled(protocol, spec)
    fraction("prob", prob)
    rng = np.random.default_rng(None if seed is None else whole("seed", seed, 0))
    fit.warn_if_unconverged()
    observed = observed_change(spec, fit.cohort, protocol) if fit.cohort else None
    if observed and len(observed.change) < 2:
        observed = None
    with single_blas_thread():  # the matrices are too small to share out
        simulated = simulate_trials(
            Clinic.like(fit, rng, protocol.slowing), protocol, observed, rng
        )
    plan = TrialPlan(fit, protocol, simulated, observed, prob)
    if not 0 < plan.n <= _LARGEST:
        raise InputError(
            f"No trial of up to {_LARGEST:,} subjects would show this effect: after {duration:g} "
            f"{spec.timing.unit} the arms hardly differ in {protocol.outcome!r}, or hardly "
            "anyone is left. Check that duration is in the units of TIME, and that entry leaves "
            "room to worsen."
        )
    if np.median(simulated.contrast.effect[:, -1]) * protocol.worsening(spec) > 0:
        raise InputError(
            f"Under the model the eligible do not worsen in {protocol.outcome!r}, so slowing "
            "their course would not help them. Choose another outcome, or another entry."
        )
    return plan
