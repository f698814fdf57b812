import numpy as np
import pandas as pd
import pytest

import pmprog
from pmprog import BayesianLogisticRegression, InputError
from pmprog.classifier import sampling
from pmprog.classifier.encoding import Encoding
from pmprog.classifier.labels import read_labels


def with_cell(table, column, value):
    table = table.astype({column: object})
    table.loc["P3", column] = value
    return table


@pytest.mark.parametrize("pair", [("No", "Yes"), (False, True), (1, 2), (-0.5, 0.5)])
@pytest.mark.parametrize("box", [list, np.array, pd.Categorical, pd.array, pd.Series])
def test_any_two_labels_work(pair, box, tmp_path):
    y = box([pair[1]] * 5 + [pair[0]] * 5)
    BayesianLogisticRegression().fit(np.arange(10)[:, None], y).save(tmp_path / "model.nc")
    predicted = pmprog.load(tmp_path / "model.nc").predict([[9], [0]]).tolist()
    assert predicted == list(pair) and type(predicted[0]) is type(pair[0])


@pytest.mark.parametrize("cells", [["1", "2", "1", "#DIV/0!"], ["0.5", "1", "1", "<0.5"]])
def test_a_stray_cell_does_not_turn_numbers_into_categories(cells):
    with pytest.raises(InputError, match=f"{cells[-1]}' on row 3. That is text in a column"):
        Encoding.learn(pd.DataFrame({"dose": cells}))
    assert len(Encoding.learn(pd.DataFrame({"children": ["1", "2", "1", "3+"]})).features) == 2


@pytest.mark.parametrize("rows", [0, 1, 7])
def test_columns_are_matched_by_name_for_any_number_of_rows(clinic, fitted, rows):
    X = clinic[0].head(7)
    shuffled = X.iloc[:rows, ::-1].astype({"stage": str, "site": "category"}).assign(extra=np.nan)
    np.testing.assert_allclose(fitted.predict_proba(shuffled), fitted.predict_proba(X)[:rows])
    assert len(fitted.predict(shuffled)) == len(fitted.predict_interval(shuffled)) == rows


def test_an_array_after_a_table_is_matched_by_position_with_a_warning(clinic, fitted):
    X = clinic[0].head()
    with pytest.warns(UserWarning, match="no column names"):
        np.testing.assert_allclose(fitted.predict_proba(X.to_numpy()), fitted.predict_proba(X))


@pytest.mark.parametrize("box", [list, np.array, lambda rows: np.array(rows, object), pd.DataFrame])
def test_text_can_sit_beside_numbers_in_any_container(box):
    X = box([[1.5, "b"], [2.0, "a"], [3.0, "c"]])
    np.testing.assert_array_equal(Encoding.learn(X).matrix(X), [[1.5, 1, 0], [2, 0, 0], [3, 0, 1]])


def test_numbered_categories_match_however_they_are_read():
    encoding = Encoding.learn(pd.DataFrame({"alleles": pd.Categorical([0, 1, 2])}))
    for values in [2, 0], [2.0, 0.0], ["2", "0"]:
        assert encoding.matrix(pd.DataFrame({"alleles": values})).tolist() == [[0, 1], [0, 0]]


BAD_TABLES = {
    "'age' is empty .* row 'P3'": lambda X: with_cell(X, "age", None),
    "'volume' is empty .* row 'P3'": lambda X: with_cell(X, "volume", None).convert_dtypes(),
    "'site' is empty .* row 'P3'": lambda X: with_cell(X, "site", " "),
    "'age' has 'inf' on row 'P3'.*not a finite": lambda X: with_cell(X, "age", np.inf),
    "'age' has '>90' on row 'P3'.*text": lambda X: with_cell(X, "age", ">90"),
    "more than one column named 'age'": lambda X: pd.concat([X, X.age], axis=1),
    "'age' holds datetime": lambda X: X.assign(age=pd.Timestamp("2020-01-01")),
    "cannot be read as a table": lambda X: X.age.to_numpy(),
}
BAD_AT_PREDICTION = {
    r"missing columns.*\['age'\]": lambda X: X.drop(columns="age"),
    "'site' has 'Metz' on row 'P3'.*not seen": lambda X: with_cell(X, "site", "Metz"),
    "'unused' on row 'P3'.*not seen": lambda X: with_cell(X, "stage", "unused"),
    "has 2 features": lambda X: np.ones((3, 2)),
}
BAD_AT_FIT = {
    "'id' is text with 1500 different": lambda X: X.assign(id=X.index),
    "'age' has '>90' on row 'P3'. That is text": lambda X: with_cell(
        X.round(), "age", ">90"
    ).astype(str),
    "at least one row": lambda X: X.head(0),
    "no predictor": lambda X: X[["site"]].assign(site="Lyon"),
    "1499 rows and y has 1500": lambda X: X[1:],
}
BAD_LABELS = {
    "only one class, 'No'": lambda y: y.replace("Yes", "No"),
    "has 3 classes.*'Maybe'": lambda y: y.mask(y.index == "P3", "Maybe"),
    "'converted' is empty .* row 'P3'": lambda y: y.mask(y.index == "P3"),
    "'y' is empty .* row 0": lambda y: [np.nan, *y[1:]],
    "all text or all numbers": lambda y: y.astype(object).replace("No", 0),
    "one column of labels": lambda y: np.column_stack([y, y]),
}
BAD_SETTINGS = {
    "prior_scale": 0,
    "bias_scale": np.nan,
    "standardize": "no",
    "draws": 2.5,
    "cores": 0,
    "missing_covariates": "fill",
    "random_state": -1,
}


def assert_refused_before_sampling(message, X, y, **settings):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(InputError, match=message):
        patch.delattr(sampling, "sample")
        BayesianLogisticRegression(**settings).fit(X, y)


@pytest.mark.parametrize("message", BAD_TABLES | BAD_AT_FIT)
def test_fit_names_what_is_wrong_with_a_table(clinic, message):
    assert_refused_before_sampling(
        message, (BAD_TABLES | BAD_AT_FIT)[message](clinic[0]), clinic[1]
    )


@pytest.mark.parametrize("message", BAD_LABELS)
def test_fit_names_what_is_wrong_with_the_labels(clinic, message):
    assert_refused_before_sampling(message, clinic[0], BAD_LABELS[message](clinic[1]))


@pytest.mark.parametrize("name", BAD_SETTINGS)
def test_fit_names_a_bad_setting(clinic, name):
    assert_refused_before_sampling(name, *clinic, **{name: BAD_SETTINGS[name]})


@pytest.mark.parametrize("message", BAD_TABLES | BAD_AT_PREDICTION)
def test_predict_names_what_is_wrong_with_a_table(clinic, fitted, message):
    with pytest.raises(InputError, match=message):
        fitted.predict((BAD_TABLES | BAD_AT_PREDICTION)[message](clinic[0]))


def test_an_unknown_label_is_named_after_fitting(clinic, fitted):
    with pytest.raises(InputError, match=r"'yes' on row .* not one of"):
        fitted.plot_calibration(clinic[0], clinic[1].replace("Yes", "yes"))


@pytest.mark.parametrize("code", [-4, 95, 996, 9999])
def test_a_missing_code_is_named_in_training_and_at_prediction(code):
    X = pd.DataFrame({"score": np.arange(40) % 11 + 20.0})
    coded = X.assign(score=X["score"].mask(X.index == 7, code))
    assert_refused_before_sampling(f"'score' has {code} on row 7", coded, [0, 1] * 20)
    with pytest.raises(InputError, match=f"'score' has {code} on row 7"):
        Encoding.learn(X).matrix(coded)


def test_labels_follow_the_rule_of_covariates():
    X = pd.DataFrame({"site": ["Lyon", "LYON", "Lyon ", "Nice"], "gene": ["AA", "Aa", "aa", "aa"]})
    assert Encoding.learn(X).columns == {"site": ["Lyon", "Nice"], "gene": ["AA", "Aa", "aa"]}


def test_a_label_may_be_typed_in_any_letter_case():
    assert read_labels(["No", "Yes", "YES", "Yes"], 4).tolist() == ["No", "Yes", "Yes", "Yes"]


def test_incomplete_rows_are_left_out_on_request(clinic, tmp_path):
    X, y = with_cell(clinic[0], "age", None)[:200], clinic[1].mask(clinic[1].index == "P5")[:200]
    model = BayesianLogisticRegression(random_state=0, missing_covariates="drop")
    with pytest.warns(UserWarning, match="Using 198 of 200 rows"):
        model.fit(X, y).save(tmp_path / "model.nc")
    rest = BayesianLogisticRegression(random_state=0).fit(
        X.drop(["P3", "P5"]), y.drop(["P3", "P5"])
    )
    pd.testing.assert_frame_equal(model.summary(), rest.summary())
    assert pmprog.load(tmp_path / "model.nc").missing_covariates == "drop"


@pytest.mark.parametrize("indexed", [False, True])
def test_several_rows_of_one_subject_are_pointed_out(indexed):
    X = pd.DataFrame({"RID": np.arange(20) // 2, "x": np.arange(20.0)})
    with pytest.warns(UserWarning, match="'RID' repeats: 20 rows are 10 subjects"):
        BayesianLogisticRegression().fit(X.set_index("RID") if indexed else X, [0, 1] * 10)
