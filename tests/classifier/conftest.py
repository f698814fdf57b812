import numpy as np
import pandas as pd
import pytest

from pmprog import BayesianLogisticRegression


@pytest.fixture(scope="session")
def clinic():
    """Predictors of every kind, on very different scales, and a text outcome."""
    rng, n = np.random.default_rng(0), 1500
    stages = ["mild", "moderate", "advanced"]
    X = pd.DataFrame(
        {
            "age": rng.normal(75, 7, n),
            "volume": rng.normal(6e3, 900, n),
            "carrier": rng.random(n) < 0.3,
            "site": rng.choice(["Paris", "Lyon", "Nice"], n),
            "stage": pd.Categorical(rng.choice(stages, n), ["unused", *stages]),
        },
        index=[f"P{i}" for i in range(n)],
    )
    logit = 0.08 * X.age - 0.001 * X.volume + X.carrier - (X.site == "Nice") - 0.5
    converted = np.where(rng.logistic(size=n) < logit, "Yes", "No")
    return X, pd.Series(converted, X.index, name="converted")


@pytest.fixture(scope="session")
def fitted(clinic):
    return BayesianLogisticRegression(random_state=0).fit(*clinic)
