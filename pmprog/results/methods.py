"""The methods paragraph of a paper, written from what was fitted."""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import version
from itertools import compress
from typing import Any

from pmprog import __version__
from pmprog.data.covariates import PLACES
from pmprog.model.overrides import prior_table
from pmprog.model.spec import Spec
from pmprog.model.terms.covariates import acting_on
from pmprog.results.description import describe
from pmprog.results.fit import Results

_CURVES = {
    "logistic": "Each bounded outcome followed a logistic curve, and any other a straight line",
    "linear": "Each outcome followed a straight line",
    "shared_speed": "The bounded outcomes followed logistic curves with one speed",
}
_FAMILIES = {
    "gaussian": "normal",
    "student_t": "Student's t",
    "score": "beta-binomial",
    "rounded": "rounded to a step after noise on the logit, of width blur",
    "ordinal": "cumulative logit",
    "bernoulli": "Bernoulli",
    "negative_binomial": "negative binomial",
}
_EXTRAS = {
    "entry": "each subject's clock was anchored at their first visit",
    "correlation": "stage, speed and pattern were correlated",
    "own_slopes": "each subject had a further slope of either sign in each outcome",
    "drift": "values drifted about each subject's course",
    "scatter": "noise differed by subject and by level",
    "shape": "the outcomes' scales could bend",
}


@cache
def _installed() -> tuple[str, ...]:
    return (f"pmprog {__version__}", *(f"{x} {version(x)}" for x in ("PyMC", "nutpie", "NumPy")))


def versions() -> list[str]:
    """Those that a fit notes, since it may be opened under others."""
    return list(_installed())


def _extras(fit: Results) -> Iterator[str]:
    spec = fit.spec
    parts = {name: _EXTRAS[name] for name in spec.extras}
    if spec.entry_varies:
        parts["entry"] += ", on whose time their course could depend"
    if "slope_on_level" in fit.population.values:
        parts["own_slopes"] += ", whose mean followed the level at entry (slope_on_level)"
    if spec.first_visit:
        parts["drift"] += ", and the first visit had an effect of its own (first_visit)"
    if "bend" not in fit.population.values:
        parts.pop("shape", None)
    if parts:
        yield f"In addition, {'; '.join(parts.values())}."


def _circumstances(spec: Spec) -> Iterator[str]:
    for regimen in spec.regimens:
        treatment = regimen.treatment
        acts = ["the rate of the subject's clock"] * treatment.slows
        acts += ["the level of each outcome"] * treatment.relieves
        acts += ["the hazard"] * treatment.hazard
        kind = "randomised arm" if treatment.randomised else "non-randomised treatment"
        dose = "" if regimen.arms else ", in proportion to the dose"
        yield f"The {kind} ({treatment.column}) acted on {' and '.join(acts)}{dose}."
    if spec.trial_length:
        yield (
            "The arms were alike at entry, and shared a mean course that could depart from the "
            "curve by a step and a parabola."
        )
    for each in spec.adjustments:
        titles = ", ".join(spec.outcomes[spec.position(name)].title for name in each.features)
        yield f"The level of {titles} was adjusted for {each.coding.formula} at each visit."
    if groups := spec.groups:
        yield (
            f"Each of {len(groups.labels):,} groups ({groups.column}) had a partly pooled offset "
            "in each outcome."
        )


def _covariates(spec: Spec) -> Iterator[str]:
    if not (covariates := spec.covariates):
        return
    yield f"The covariates were {covariates.formula}."
    for place in PLACES:
        acting = list(compress(covariates.columns, acting_on(spec, place)))
        if len(acting) < len(covariates.columns) and (spec.causes or place != "hazard"):
            yield f"Those on the {place} were {', '.join(acting) or 'none'}."
    if covariates.covariance:
        yield "An empty covariate was averaged over, as normal given the subject's others."


def _model(fit: Results) -> Iterator[str]:
    spec = fit.spec
    sources = f", and {spec.n_sources} latent source(s) that shift the outcomes apart"
    yield (
        f"{_CURVES[spec.curve]}, in a disease time with a time shift and a log acceleration for "
        f"each subject{sources if spec.n_sources else ''}."
    )
    scales = describe(spec, None, {})["features"]
    outcomes = [
        f"{o.title} ({scales[o.name]['scale']}; {_FAMILIES.get(o.family, o.family)})"
        for o in spec.outcomes
    ]
    yield f"The outcomes were {', '.join(outcomes)}. Missing values were left out, not imputed."
    yield from _extras(fit)
    if spec.feature_speeds:
        yield "Each subject also had a speed of their own in each outcome."
    yield from _covariates(spec)
    yield from _circumstances(spec)
    if spec.n_subtypes > 1:
        yield f"Subjects belonged to {spec.n_subtypes} latent subtypes."
    if causes := spec.causes:
        link = "speed and the outcomes' current values" if causes.by_value else "course"
        yield (
            f"The time to {causes.any_event}, with {len(causes.codes)} cause(s), was modelled "
            f"jointly, by cause-specific hazards that depend on the subject's {link}, with "
            "delayed entry."
        )
        if causes.knots:
            knots = ", ".join(f"{knot:.4g}" for knot in causes.knots)
            yield f"The log baseline hazard was piecewise linear in time, with knots at {knots}."
    if spec.user_terms:
        yield f"Further terms were added: {', '.join(term.name for term in spec.user_terms)}."
    if spec.columns:
        yield f"At each visit the model also read {', '.join(spec.columns)}."
    if spec.edit and spec.edit.changed:
        yield f"The PyMC model was edited, in {', '.join(spec.edit.changed)}."


def _priors(fit: Results) -> Iterator[str]:
    priors = []
    for name, prior in prior_table(fit.population.model).items():
        arguments = " ".join(repr(prior).partition(",")[2].split()) or ")"
        priors.append(f"{name} ~ {prior.distribution}({arguments}")
    yield f"The priors, on the model's scale, were {'; '.join(priors)}."
    if "steepness" in fit.population.model.log_priors:
        yield "The slopes of outcomes that almost never went back had a soft upper bound."
    if fit.notes.get("recalibrated"):
        yield (
            "The model was recalibrated from an earlier fit: all but the outcomes' levels also had "
            "heavy-tailed priors around the earlier estimates."
        )


def _sampler(fit: Results) -> Iterator[str]:
    assert fit.diagnostics
    sizes, found = fit.idata["posterior"].sizes, fit.diagnostics
    sampler = "The No-U-Turn Sampler"
    if (stats := fit.idata.children.get("sample_stats")) and "tree_depth" not in stats:
        sampler = "Hamiltonian Monte Carlo, on each subject and on the population in turn,"
    yield (
        f"{sampler} gave {sizes['chain']} chain(s) of {sizes['draw']:,} draws after "
        f"warm-up, which {'converged' if found.converged else 'DID NOT CONVERGE'}: "
        f"{found.divergences} divergences, R-hat at most {found.max_rhat:.3f} and a bulk effective "
        f"sample size of at least {found.min_ess_bulk:.0f} for the population's parameters."
    )


def methods(fit: Results, checks: Sequence[Any]) -> str:
    """`checks` are the rows of `fit.checks`."""
    data = "simulated " if fit.notes.get("simulated") else ""
    if cohort := fit.cohort:
        data = f"{len(cohort.time):,} {data}visits of {len(cohort):,} subjects"
    else:
        data += "visits"
    time = f"Time was measured as {fit.spec.timing.meaning}."
    if not fit.diagnostics:
        opening = f"A Leaspy model's point estimates were read with pmprog {__version__}."
        return " ".join([opening, *_model(fit)])
    opening = f"A Bayesian hierarchical model of disease progression was fitted to {data}."
    parts = [opening, time, *_model(fit), *_priors(fit), *_sampler(fit)]
    if checks:
        failed = ", ".join(dict.fromkeys(row.check for row in checks if not row.passed))
        verdict = f"these failed: {failed}" if failed else "none failed"
        parts.append(f"Of {len(checks)} checks of the model against the data, {verdict}.")
    if noted := fit.notes.get("versions"):
        parts.append(f"The software was {', '.join(noted)}.")
    else:
        saved_by = fit.idata["posterior"].attrs.get("inference_library_version", __version__)
        parts.append(f"The model was saved by pmprog {saved_by}.")
    return " ".join(parts)
