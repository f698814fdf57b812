"""A plan in sentences and short tables."""

import math
import textwrap

import pandas as pd

from pmprog.studies.trial.protocol import ANALYSES
from pmprog.studies.trial.sizes import TrialSizes

type Part = str | pd.DataFrame


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _bound(name: str, low: float, high: float) -> str:
    if low == high:
        return f"{name} {low:g}"
    if math.isinf(low) or math.isinf(high):
        return f"{name} at least {low:g}" if math.isinf(high) else f"{name} at most {high:g}"
    return f"{name} {low:g} to {high:g}"


def _design(plan: TrialSizes) -> str:
    p, row, causes = plan.protocol, plan.summary().iloc[-1], plan.fit.spec.causes
    entry = ", ".join(_bound(name, *ends) for name, ends in p.entry.items())
    visits = ", ".join(f"{time:.4g}" for time in p.schedule)
    return (
        f"Randomise {plan.n:,} subjects ({row['n_treated']:,.0f} to treatment, "
        f"{row['n_placebo']:,.0f} to placebo; {p.allocation:g}:1) for {percent(p.power)} power to "
        f"detect a {percent(p.slowing)} slowing of progression in {p.outcome} over {p.duration:g} "
        f"{plan.fit.spec.timing.unit}, at a two-sided alpha of {p.alpha:g}. The analysis is "
        f"{ANALYSES[p.analysis]}{f' (visits at {visits})' if p.analysis != 'ancova' else ''}"
        f"{', adjusted also for the decline forecast at screening' if p.prognostic else ''}. "
        f"Entry: {entry or 'no criterion'}. The baseline is "
        f"{'measured afresh after screening' if p.rebaseline else 'the screening value'}. "
        f"Drop-out is {percent(p.dropout)}"
        f"{', besides terminal events' if causes and any(causes.terminal) else ''}."
    )


def _enrichment(plan: TrialSizes) -> str:
    p, (plain, rich) = plan.protocol, (row for _, row in plan.summary().iterrows())
    gain, inputs = 1 - rich["n"] / plain["n"], [*p.screening, "TIME"]
    share = (plan.simulated.enrolled / plan.simulated.enrolled[:, -1:]).mean(0)
    reached = share[plan.simulated.shares == p.enrichment][0]
    ties = f" (with ties, {reached:.0%})" if reached > p.enrichment + 0.03 else ""
    return (
        f"Enrichment enrols the {percent(p.enrichment)}{ties} of the eligible whose {p.outcome} is "
        f"forecast to worsen by {rich['cutoff']:.3g} or more, given "
        f"{', '.join(inputs + plan.fit.spec.coords['covariate'])} at screening. It makes the trial "
        f"{abs(gain):.0%} {'smaller' if gain >= 0 else 'larger'}."
    )


def _sizes(plan: TrialSizes) -> pd.DataFrame:
    def count(row: pd.Series, name: str) -> str:
        lower, upper = row[f"{name}_lower"], row[f"{name}_upper"]
        return f"{row[name]:,.0f}" + (f" ({lower:,.0f} to {upper:,.0f})" if lower < upper else "")

    return pd.DataFrame(
        {
            "all eligible" if share == 1 else f"enriched, top {percent(share)}": {
                "randomised": count(row, "n"),
                "screened": count(row, "screened"),
                "completing": f"{row['completing']:.0%}",
                "placebo change, mean (SD)": f"{row['placebo_mean']:.3g} ({row['placebo_sd']:.3g})",
                "treatment less placebo": f"{row['effect']:.3g}",
                "assurance": f"{row['assurance']:.0%}",
            }
            for share, row in plan.summary().iterrows()
        }
    )


def _caveats(plan: TrialSizes) -> str:
    fit = plan.fit
    notes = [
        f"Sizes are posterior medians with {percent(plan.prob)} intervals. Assurance is the power "
        "averaged over the posterior."
        if len(fit.population) > 1
        else "The model holds point estimates, so the sizes have no intervals."
    ]
    if plan.protocol.analysis == "progression":
        notes.append("The progression model's power is taken as that of the best linear test.")
    followed = (fit.spec.timing.visits - 1) * fit.spec.timing.gap
    if fit.diagnostics and plan.protocol.duration > followed:  # an imported model does not know it
        notes.append(f"The trial outlasts the cohort's mean follow-up, which is {followed:.3g}.")
    if fit.diagnostics and not fit.diagnostics.converged:
        notes.append("The fit did not converge: do not rely on this plan.")
    if fit.notes.get("simulated"):
        notes.append("The model was fitted to simulated data.")
    return " ".join(notes)


def _check(plan: TrialSizes) -> list[Part]:
    if not plan.fit.cohort:
        return ["The model holds no cohort, so there is no observed change to compare."]
    if (table := plan.placebo) is None or not plan.observed:
        return [
            "Too few of the cohort's eligible subjects have a visit near this duration to compare."
        ]
    elapsed = plan.observed.elapsed
    lead = (
        f"Change in {plan.protocol.outcome} in the cohort's {len(elapsed):,} subjects who were "
        f"eligible at their first visit and seen about as long after it (mean {elapsed.mean():.3g} "
        f"{plan.fit.spec.timing.unit}), beside the model's when measured the same way:"
    )
    cells = table.map(lambda value: "" if math.isnan(value) else f"{value:.3g}")
    names = ["mean", "standard error", "SD", "standard error"]
    model, seen = table.to_numpy()
    off = abs(model - seen)[::2] > 2.5 * seen[1::2]
    warning = "They differ by more than chance would explain, so doubt the model and these sizes."
    return [lead, cells.set_axis(names, axis=1), *([warning] if off.any() else [])]


def describe(plan: TrialSizes) -> list[Part]:
    enriched = f" {_enrichment(plan)}" if plan.protocol.enrichment < 1 else ""
    return [_design(plan) + enriched, _sizes(plan), _caveats(plan), *_check(plan)]


def as_text(part: Part) -> str:
    return textwrap.fill(part, 88) if isinstance(part, str) else part.to_string()
