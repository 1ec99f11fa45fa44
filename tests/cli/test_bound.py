"""`riskcert bound`, as a user runs it."""

import json
import math
import subprocess
import sys

import pytest

from riskcert import theory
from riskcert.cli import main
from riskcert.report.bound_plot import comparison_figure

PROBLEM = "delta=0.05 M=1 gamma=1 mu=0.5 Fstar=0.1"
SHAPE = "kz2021_erm n=100 delta=0.1 M=1 mu=1"


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run_bound(line, status=0):
        monkeypatch.setattr(sys, "argv", ["riskcert", "bound", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        if status:
            return printed.err
        return json.loads(printed.out) if "--json" in line else printed.out

    return run_bound


def test_value_terms_and_hypotheses(run):
    line = "theorem3 n=1e4 delta=0.06 M=3 beta=0 V=0.25"
    answer = run(f"{line} --json")
    assert answer["value"] == pytest.approx(math.sqrt(math.log(100) / 1e4) + 3 * math.log(100) / 1e4)
    assert sum(answer["terms"].values()) == pytest.approx(answer["value"])
    text = run(line)
    assert f"{answer['value']:.12g}" in text
    assert all(hypothesis in text for hypothesis in answer["hypotheses"])


def test_infinity_is_null_beside_a_reason(run):
    answer = run(f"theorem4 n=100 {PROBLEM} --json")
    assert answer["value"] is None
    assert "n >= 307" in answer["reason"]
    assert "n >= 307" in run(f"theorem4 n=100 {PROBLEM}")


def test_sample_size_is_a_whole_number(run):
    line = "logistic_first_n.theorem4 lambda=0.01 delta=0.05 Fstar=0.5"
    assert repr(run(f"{line} --json")["value"]) == "7968057"
    assert "= 7968057\n" in run(line)


def test_arguments_may_move_with_n(run):
    assert run("lemma16 n=10 T=n^2/3 theta=0 --json")["value"] == 34


def test_list_and_show_cover_every_result(run):
    listed = [entry["result"] for entry in run("list --json")["results"]]
    assert listed == [found.label for found in theory.results()]
    text = run("")
    assert all(f"  {label} " in text for label in listed)
    assert "log(12/delta)" in run("show theorem7")
    assert run("show theorem6 --json")["arguments"]["theta"]["allowed"] == "0 < theta < 1"


def test_a_shape_is_labelled_wherever_it_appears(run):
    answer = run(f"{SHAPE} --json")
    assert "value" not in answer
    assert answer["shape"] == pytest.approx(math.log(100) * math.log(10) / 100)
    assert "not a bound" in answer["kind"]
    for line in (SHAPE, "show kz2021_erm", "list", f"compare {PROBLEM}"):
        assert "not a bound" in run(line)
    cell = run(f"compare {PROBLEM} --json")["comparisons"][0]["shapes"]["kz2021_erm"][0]
    assert "value" not in cell
    assert "not a bound" in cell["warning"]


def test_compare_table(run):
    line = f"compare theorem4 ssss2010 {PROBLEM} --from 100 --to 1e12 --points 3"
    (table,) = run(f"{line} --json")["comparisons"]
    assert table["n"] == [100, 10**7, 10**12]
    assert [cell["value"] for cell in table["bounds"]["ssss2010"]] == pytest.approx([1.6, 1.6e-5, 1.6e-10])
    assert table["bounds"]["theorem4"][0]["value"] is None
    assert table["least"] == ["ssss2010", "ssss2010", "theorem4"]
    assert run(line).splitlines()[2].split() == ["100", "inf", "1.6", "ssss2010"]


def test_compare_writes_a_plot(run, tmp_path):
    run(f"compare theorem4 direct {PROBLEM} --plot bounds.png")
    assert (tmp_path / "bounds.png").read_bytes().startswith(b"\x89PNG")


def test_plot_draws_bounds_solid_and_shapes_dotted():
    setting = {"delta": 0.05, "M": 1, "gamma": 1, "mu": 0.5, "Fstar": 0.1}
    comparisons = theory.compare([10, 100], setting, ["ssss2010", "theorem4", "kz2021_erm"])
    bound, silent, shape = comparison_figure(comparisons).axes[0].lines
    assert list(bound.get_ydata()) == pytest.approx([16, 1.6])
    assert (bound.get_linestyle(), shape.get_linestyle()) == ("-", ":")
    assert "infinite" in silent.get_label()
    assert "not a bound" in shape.get_label()


def test_plot_with_nothing_to_draw(run, tmp_path):
    run(f"compare theorem4 {PROBLEM} --from 2 --to 100 --plot empty.svg")
    assert "infinite throughout" in (tmp_path / "empty.svg").read_text()


def test_solve(run):
    line = "solve ssss2010 --target 0.007 delta=0.05 M=1 mu=0.5"
    assert run(f"{line} --json")["n"] == 22_858
    assert "n = 22,858" in run(line)
    stuck = run("solve theorem2 --target 0.01 delta=0.05 M=1 beta=0.1 --json")
    assert stuck["n"] is None
    assert "beta=4/n" in stuck["reason"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("lemma6 delta=1.5 a=1 b=1", "0 < delta < 1"),
        ("lemma6 delta=5% a=1 b=1", "0 < delta < 1"),
        ("lemma6 delta=1/0 a=1 b=1", "0 < delta < 1"),
        ("lemma6 delta=0.1 a=-1 b=1", "a >= 0"),
        ("lemma6 delta=0.1 a=1", "missing b"),
        ("lemma6 delta=0.1 a=1 b=1 b=2", "b is given twice"),
        ("lemma6 delta=1/n a=1 b=1", "give n as a number"),
        ("lemma6 delta = 0.1", "without spaces"),
        ("lemma3 n=10 M=1 gamma=1 mu=2", "0 < mu <= gamma"),
        ("theorm3 n=10", "Did you mean theorem3"),
        ("show", "Name one result"),
        (f"solve theorem4 {PROBLEM}", "--target"),
        (f"theorem4 n=999 {PROBLEM} --plot a.png", "goes with"),
        (f"compare {PROBLEM} --plot a.docx", ".png"),
        (f"compare theorem4 {PROBLEM} --plot absent/a.png", "absent"),
        (f"compare {PROBLEM} --from 1e5 --to 10", "first n under the last"),
    ],
)
def test_bad_input_ends_in_one_message(run, line, message):
    assert message in run(line, status=2)


def test_answers_without_loading_a_numerical_library():
    code = (
        "import sys; from riskcert.cli import app; app(standalone_mode=False); "
        "print({'numpy', 'matplotlib', 'scipy'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, "bound", "compare", *PROBLEM.split()]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.endswith("set()\n")
