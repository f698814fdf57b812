"""Whether a fitted model reproduces its own cohort: `fit.checks`."""
