"""Look-up, refusals, and the wall between bounds and shapes."""

import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from riskcert import theory
from riskcert.errors import InputError

PROBLEM = {"n": 10_000, "delta": 0.05, "M": 1, "gamma": 1, "mu": 0.5, "Fstar": 0.1}
GAP = {"n": 100, "delta": 0.05, "M": 1, "beta": 0.01, "V": 0.2, "g": 0}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"delta": 0}, "delta=0 .* 0 < delta < 1"),
        ({"delta": 1}, "delta=1 .* 0 < delta < 1"),
        ({"delta": math.nan}, "delta=nan .* 0 < delta < 1"),
        ({"mu": 2}, "mu=2.0 is above gamma=1.0: need 0 < mu <= gamma"),
        ({"mu": 0}, "mu > 0"),
        ({"M": -1}, "M=-1 .* M >= 0"),
        ({"M": math.inf}, "M=inf .* finite"),
        ({"M": "1"}, "M=1 is not allowed"),
        ({"M": True}, "M=True"),
        ({"n": 1}, "2 <= n"),
        ({"n": 400.5}, "whole number"),
        ({"n": 10**400}, "whole number"),
        ({"gamma": None}, "missing gamma .*gamma > 0"),
        ({"Fstar": None}, "missing Fstar .*Fstar >= 0"),
        ({"beta": 1}, "no argument beta; it takes n, delta"),
    ],
)
def test_bad_argument_is_named_with_its_range(change, message):
    with pytest.raises(InputError, match=message):
        theory.erm_excess_risk(**PROBLEM | change)


@pytest.mark.parametrize(
    ("label", "values", "message"),
    [
        ("lemma10", {"p": 1.9}, "p >= 2"),
        ("theorem6", PROBLEM | {"T": 5, "eta1": 1, "theta": 1}, "0 < theta < 1"),
        ("lemma16_lower", {"T": 5, "theta": 1}, "0 <= theta < 1"),
        ("theorem7", PROBLEM | {"T": 5, "t0": 0.5}, "t0 >= 1"),
        ("lemma1", GAP | {"mu": 1}, "gamma and mu together"),
        ("hrs2016_convex", {"n": 9, "M": 1, "gamma": 4, "T": 3, "eta1": 1, "theta": 0}, "eta1 <= 2/gamma"),
        ("logistic_first_n.theorem4_M2", {"lambda": 1, "delta": 0.1, "Fstar": 0.5}, "lambda <= "),
        ("logistic_first_n.direct", {"lambda": 1, "delta": 0.1, "Fstar": 0.7}, "Fstar < 0.693"),
    ],
)
def test_ranges_particular_to_a_result(label, values, message):
    with pytest.raises(InputError, match=message):
        theory.lookup(label).evaluate(values)


@pytest.mark.parametrize(
    ("label", "values", "least"),
    [
        ("theorem4", PROBLEM, 307),  # 64 log 120 = 306.4
        ("theorem5", PROBLEM | {"T": 9}, 307),
        ("theorem6", PROBLEM | {"T": 9, "eta1": 1, "theta": 0.5}, 351),  # 64 log 240 = 350.8
        ("theorem7", PROBLEM | {"T": 9, "t0": 1}, 351),
        ("lemma1", GAP | {"gamma": 1, "mu": 0.5}, 307),
        ("remark5", GAP | {"gamma": 1, "mu": 0.5}, 307),
        ("lemma2_large_n", {"delta": 0.05, "M": 1, "beta": 0.01, "g": 0, "rho": 2}, 39),  # 8 log 120 = 38.3
    ],
)
def test_too_few_rows_give_infinity_and_the_remedy(label, values, least):
    short = theory.lookup(label).evaluate(values | {"n": least - 1})
    assert short.value == math.inf
    assert f"n >= {least}." in short.reason
    assert theory.lookup(label).evaluate(values | {"n": least}).reason is None


@pytest.mark.parametrize("found", theory.results(), ids=lambda found: found.label)
@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(rng=st.randoms(use_true_random=True))
def test_extreme_arguments_give_a_number_a_reason_or_a_refusal(found, rng):
    values = {}
    for name in [*found.required, *found.missing(found.required)]:
        argument = found.arguments[name]
        edges = [0, 5e-324, 1e-200, 1e-17, 0.5, 1 - 1e-16, 1, 2, 1e17, 1e149, 1.7e308]
        inside = [
            x
            for x in edges
            if argument.low < x < argument.high or (x == argument.low and argument.low_allowed)
        ]
        values[name] = rng.choice(inside)
    try:
        answer = found.evaluate(values)
    except InputError as refusal:
        assert "need" in str(refusal)
        return
    if isinstance(answer, theory.Shape):
        assert answer.shape >= 0
    else:
        assert answer.value >= 0
        assert math.isinf(answer.value) == (answer.reason is not None)


def test_numpy_scalars_are_widened():
    narrow = theory.li_liu_excess_shape(n=np.int32(10**6), delta=np.float32(0.5), Fstar=0)
    assert narrow.shape == 1e-12


def test_positional_arguments_are_refused():
    with pytest.raises(InputError, match="by name"):
        theory.signed_sum_constant(2)


def test_every_numbered_result_can_be_looked_up():
    numbered = [f"Theorem {i}" for i in range(1, 8)] + [f"Lemma {i}" for i in (*range(1, 14), 15, 16)]
    for label in [*numbered, "Remark 4", "Remark 5", "Remark 12", "Remark 14", "transfer", "direct"]:
        assert theory.lookup(label).label == label.lower().replace(" ", "")
    with pytest.raises(InputError, match="lemma14_projected or lemma14_unprojected"):
        theory.lookup("Lemma 14")
    with pytest.raises(InputError, match="remark1_first or remark1_second"):
        theory.lookup("Remark 1")


def test_every_result_is_exported_described_and_picklable():
    for found in theory.results():
        assert getattr(theory, found.__name__) is theory.lookup(found.label) is found
        assert pickle.loads(pickle.dumps(found)) is found
        assert found.summary
        assert found.hypotheses or found.kind is theory.Kind.FIGURE or found.label.startswith("lemma16")


def test_a_shape_cannot_pass_for_a_bound():
    shape = theory.lookup("kz2021_erm")(n=100, delta=0.1, M=1, mu=1)
    assert not hasattr(shape, "value")
    assert "not a bound" in repr(shape)
    with pytest.raises(TypeError):
        float(shape)


def test_import_loads_no_numerical_library():
    code = "import sys, riskcert.theory; print({'numpy', 'scipy', 'numba'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
