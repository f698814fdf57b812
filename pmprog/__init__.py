"""Bayesian disease-progression modelling from a table of clinic visits."""

from importlib import import_module
from typing import Any

__version__ = "0.4.0"

# Each name is imported on first use, so that a command loads only the libraries it needs.
_HOMES = {
    "BayesianLogisticRegression": "classifier.bayesian",
    "ConvergenceWarning": "errors",
    "Event": "data.events",
    "Feature": "data.features",
    "Fit": "fit",
    "FitWarning": "errors",
    "InputError": "errors",
    "LinearModel": "api",
    "LogisticInitializationMixin": "model.initialization",
    "LogisticModel": "api",
    "LogisticRegression": "classifier.primitive",
    "Prior": "model.priors",
    "SharedSpeedLogisticModel": "api",
    "Subjects": "results.subjects",
    "Term": "model.term",
    "Treatment": "data.treatments",
    "binary_cross_entropy": "classifier.primitive",
    "compare": "studies.compare",
    "example_cohort": "example",
    "from_leaspy": "leaspy",
    "load": "loading",
    "plan_trial": "studies.trial",
    "read_visits": "data.visits",
    "write_forecast_report": "report.patient",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("pmprog.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'pmprog' has no attribute {name!r}")
    return getattr(import_module(f"pmprog.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
