"""Plots of a fit and of its subjects.

Each draws on the matplotlib axes given as `ax`, or else in a new pyplot figure, and returns them:
one `Axes` for one panel, and an array for several.
"""

from pmprog.report.chains import ranks, traces
from pmprog.report.course import covariates, curves, ordering, subtypes
from pmprog.report.events import events
from pmprog.report.individuals import speeds, subject
from pmprog.report.predictive import predictive
from pmprog.report.treatment import arms

__all__ = [
    "arms",
    "covariates",
    "curves",
    "events",
    "ordering",
    "predictive",
    "ranks",
    "speeds",
    "subject",
    "subtypes",
    "traces",
]
