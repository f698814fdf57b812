"""The logistic classifier: a gradient-descent primitive and a Bayesian model."""
