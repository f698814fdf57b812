"""Scoring a fitted model on other patients: `fit.validate`."""
