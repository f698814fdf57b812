"""Curves, families, priors, initial values and the PyMC graph."""
