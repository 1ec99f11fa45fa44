"""`riskcert lab` as a user runs it."""

import json

import pytest
from typer.testing import CliRunner

from riskcert import InputError
from riskcert.cli import app


def run(words):
    return CliRunner().invoke(app, ["lab", *words.split(), "--jobs", "1"], catch_exceptions=False).stdout


def test_a_run_writes_its_tables_and_plot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = run("rates --n 16 --n 64 --trials 8 --out results")
    assert (tmp_path / "results/rates.md").read_text() == printed and "## slopes" in printed
    assert (tmp_path / "results/rates.png").read_bytes().startswith(b"\x89PNG")
    first = json.loads((tmp_path / "results/rates.json").read_text())["tables"]["quantiles"][0]
    assert first["theorem4"] is None and 0 < first["ERM"] < first["direct"]


def test_a_users_table_is_the_population(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [f"{i % 17},{'ab'[i % 2]},{('no', 'yes')[i % 3 == 0]}" for i in range(200)]
    (tmp_path / "t.csv").write_text("\n".join(["age,town,late", *lines]))
    printed = run("coverage t.csv --target late --n 200 --certificate invalid --truth-trials 5 --json")
    assert json.loads(printed)["tables"]["overall"][0]["verdict"] == "BROKEN"


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("gaps --delta 1", "delta"),
        ("rates --n 100", "sizes"),
        ("weighted --theta 1", "theta"),
        ("moments --order 1", "order"),
        ("stability --alpha 0", "alpha"),
        ("gaps --trials 0", "trials"),
        ("coverage --certificate magic", "magic"),
        ("coverage t.csv", "--target"),
        ("moments --seed -1", "seed"),
    ],
)
def test_bad_input_is_named(words, named):
    with pytest.raises(InputError, match=named):
        run(words)
