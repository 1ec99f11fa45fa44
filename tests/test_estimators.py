import numpy as np
import pandas as pd
import pytest
from plain import draw
from sklearn.utils.estimator_checks import parametrize_with_checks

from riskcert import InputError, LinearClassifier, LinearRegressor


@parametrize_with_checks(
    [LinearClassifier(), LinearClassifier("squared_hinge"), LinearRegressor(), LinearRegressor("huber")]
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (np.inf, "infinity")])
@pytest.mark.parametrize("n", [50, 30_000])
def test_a_value_that_is_not_finite_is_located(value, name, n):
    X, y = draw("logistic", n, 3, np.random.default_rng(0))
    X[n - 2, 1] = value
    with pytest.raises(InputError, match=f"X contains {name} at row {n - 2}, column 1"):
        LinearClassifier().fit(X, y)


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, [1, 1, 1], "one class"),
        ({"alpha": 0}, [0, 1, 1], "alpha is 0"),
        ({"alpha": "best"}, [0, 1, 1], "or 'auto'"),
        ({"class_weight": {"a": 1}}, [0, 1, 1], "class_weight names"),
    ],
)
def test_bad_settings_are_named(options, y, message):
    with pytest.raises(InputError, match=message):
        LinearClassifier(**options).fit(np.eye(3), np.array(y))


def test_frames_keep_their_labels_and_column_order():
    X, y = draw("logistic", 200, 2, np.random.default_rng(1), signal=9)
    frame, labels = pd.DataFrame(X, columns=["a", "b"]), np.array(["no", "yes"])[y]
    model = LinearClassifier().fit(frame, labels)
    assert model.score(frame, labels) > 0.8
    with pytest.raises(ValueError, match="order"):
        model.predict(frame[["b", "a"]])
