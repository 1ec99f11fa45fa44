"""`riskcert plan` and `riskcert audit` as a user runs them."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Ridge

import riskcert
from riskcert import InputError

OWED = "owed.csv --target owed --alpha 0.1"


def ridge(X, y):
    return Ridge(alpha=0.1 * len(y)).fit(X, y)


def test_a_tenth_of_the_gap_takes_ten_times_the_rows(run):
    today = json.loads(run(f"certify {OWED} --json").stdout)
    goal = today["estimate"] / 10
    found = json.loads(run(f"plan {OWED} --goal {goal} --json").stdout)
    assert found["goal"] == goal and found["typical_rows"] == pytest.approx(12_000, rel=0.1)
    assert found["guaranteed_rows"] > found["typical_rows"]
    assert found["forecasts"][0]["guarantee"] == pytest.approx(today["excess_risk"])
    text = " ".join(run(f"plan {OWED} --goal {goal} --no-guarantee").stdout.split())
    assert "rows in all" in text and "Held fixed at 0.1" in text and "Guarantee" not in text


def test_a_planted_error_leads_by_its_line_and_matches_a_refit(run):
    table = pl.read_csv("owed.csv")
    table[7, "owed"] = 9000.0
    table.write_csv("owed.csv")
    found = json.loads(run(f"audit {OWED} --without 9 --out rows.csv --json").stdout)
    X, y = riskcert.TableTransformer().fit_transform(table.drop("owed")), table["owed"].to_numpy()
    refit = ridge(np.delete(X, 7, 0), np.delete(y, 7))
    first, written = found["influential_rows"][0], pl.read_csv("rows.csv")
    assert first["row"] == 9 and first["loo_score"] == pytest.approx(refit.predict(X[7:8])[0])
    assert written["line"].to_list() == list(range(2, 1202)) and written["loo_score"][7] == first["loo_score"]
    moved = found["without"]["largest_changes"][0]["refitted_coefficient"]
    assert np.isclose(refit.coef_, moved).any()
    assert "A refit without 1 row" in run(f"audit {OWED} --without 9").stdout


def test_the_rows_of_a_flip_do_flip_it(run):
    table = pl.read_csv("owed.csv").with_columns(noise=np.random.default_rng(1).normal(size=1200))
    table.write_csv("owed.csv")
    flip = json.loads(run(f"audit {OWED} --flip Noise --json").stdout)["flip"]
    X, y = riskcert.TableTransformer().fit_transform(table.drop("owed")), table["owed"].to_numpy()
    gone = np.array(flip["rows"]) - 2
    assert ridge(X, y).coef_[1] * ridge(np.delete(X, gone, 0), np.delete(y, gone)).coef_[1] < 0
    assert f"Removing {len(gone)} row" in run(f"audit {OWED} --flip noise").stdout


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (f"plan {OWED} --goal -1", "--goal"),
        (f"plan {OWED} --against-alpha 0.01", "--against-alpha"),
        (f"audit {OWED} --flip city", "'city=Lima'"),
        (f"audit {OWED} --without 1", "--without names '1'"),
        (f"audit {OWED} --out owed.csv", "own input"),
        ("audit owed.csv --target city --alpha 1 --flip age", "--flip-class"),
    ],
)
def test_bad_options_are_named(run, words, named):
    with pytest.raises(InputError, match=named):
        run(words)
