"""Use each dependency once, on simulated data. `make lowest` runs it with their lowest versions."""

import tempfile
from pathlib import Path

import pandas as pd
import pyreadstat

import pmprog


def main(folder: Path) -> None:
    visits = pmprog.example_cohort(40)
    plain = pd.DataFrame(visits.to_dict("list"))
    plain.to_csv(folder / "visits.csv", index=False)
    plain.to_excel(folder / "visits.xlsx", index=False)
    plain.to_parquet(folder / "visits.parquet")
    pyreadstat.write_sav(plain, str(folder / "visits.sav"))
    for path in folder.glob("visits.*"):
        assert len(pmprog.read_visits(path)) == len(visits), path

    fit = pmprog.LogisticModel(source_dimension=1, covariates="carrier").fit(
        visits, seed=0, chains=2, draws=100, max_rounds=1
    )
    fit.save(folder / "fit.nc")
    fit.publish(folder / "model.nc")
    fit.report(folder / "report.html")
    pd.testing.assert_frame_equal(pmprog.load(folder / "fit.nc").summary(), fit.summary())
    people = pmprog.load(folder / "model.nc").personalize(pmprog.example_cohort(70), seed=0)
    assert people.forecast(people.ahead(1))["median"].notna().all()

    first = visits.groupby("ID").first()
    classifier = pmprog.BayesianLogisticRegression(random_state=0)
    classifier.fit(first[["TIME"]], first["carrier"]).save(folder / "classifier.nc")
    assert len(pmprog.load(folder / "classifier.nc").predict(first[["TIME"]])) == len(first)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
