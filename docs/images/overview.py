"""Draws overview.png from the simulated example cohort: python docs/images/overview.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import pmprog
from pmprog import plots

visits = pmprog.example_cohort()
fit = pmprog.LogisticModel(source_dimension=2, covariates="carrier").fit(visits, seed=0)
patient = {"ID": "P1", "TIME": [70, 71, 72], "MMSE": [28, 27, 26], "FAQ": [1, 3, 4], "carrier": 1}
people = fit.personalize(pd.DataFrame(patient).assign(RAVLT=None, FDG=None), seed=0)

figure, panels = plt.subplots(1, 3, figsize=(11, 3.1), layout="constrained", sharey=True)
for _, rows in visits.dropna(subset="MMSE").groupby("ID"):
    panels[0].plot(rows["TIME"], rows["MMSE"], color="grey", lw=0.5, alpha=0.5)
panels[0].spines[["top", "right"]].set_visible(False)
plots.curves(fit, "MMSE", ax=panels[1])
plots.subject(people, "P1", "MMSE", horizon=6, ax=panels[2])
panels[0].set(title="A simulated cohort", xlabel="Age", ylabel="MMSE", ylim=(-1, 31))
panels[1].set(title="Its typical course", ylabel="")
panels[2].set(title="A new patient's forecast", xlabel="Age", ylabel="")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=100)
