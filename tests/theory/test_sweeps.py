"""Comparing over n, and solving for it."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from riskcert import theory
from riskcert.errors import InputError
from riskcert.theory.scaling import parse_scaling

PROBLEM = {"delta": 0.05, "M": 1, "gamma": 1, "mu": 0.5, "Fstar": 0.1}
SHRINKING = {"delta": 0.05, "M": 1, "beta": lambda n: 0.01 / n, "V": 0.25}
SAWTOOTH = {n: theory.evaluate_at(theory.lookup("theorem3"), n, SHRINKING).value for n in range(2, 3000)}


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.integers(2, 1500) | st.sampled_from([2**j + i for j in range(2, 11) for i in (0, 1)]))
def test_solving_agrees_with_trying_every_n(n):
    target = SAWTOOTH[n]
    size = theory.solve_for_n("theorem3", target, SHRINKING)
    assert size.n == min(m for m, value in SAWTOOTH.items() if value <= target)
    assert size.lasting_n == 1 + max((m for m, value in SAWTOOTH.items() if value > target), default=1)


def test_a_dip_between_two_powers_of_two_is_found():
    # With its stability fixed, this bound is least at n = C/(2 beta_loss) = 1500, and rises after.
    setting = {"delta": 0.1, "C": 3, "beta_loss": 0.001}
    target = theory.bousquet_elisseeff_loss_gap(n=1490, **setting).value
    size = theory.solve_for_n("bousquet_elisseeff2002", target, setting)
    assert (size.n, size.lasting_n) == (1490, None)


def test_a_closed_form_sample_size():
    size = theory.solve_for_n("ssss2010", 0.007, {"delta": 0.05, "M": 1, "mu": 0.5})
    assert size.n == size.lasting_n == math.ceil(160 / 0.007)


def test_an_unreachable_target_has_a_reason_and_a_remedy():
    size = theory.solve_for_n("theorem3", 0.1, SHRINKING | {"beta": 0.01})
    assert size.n is None
    assert "beta=4/n" in size.reason


def test_sizes_where_a_moving_argument_is_out_of_range_are_passed_over():
    assert theory.solve_for_n("ssss2010", 1e3, {"delta": lambda n: 10 / n, "M": 1, "mu": 1}).n == 11


def test_steps_can_be_solved_for_by_tying_them_to_n():
    size = theory.solve_for_n("pgd_eps", 2**-20 * 1.01, {"T": lambda n: n, "M": 0.5, "gamma": 1, "mu": 0.5})
    assert size.n == 10  # the bound is 4^-T


@pytest.mark.parametrize(
    ("label", "target", "setting", "message"),
    [
        ("theorem4", 0, PROBLEM, "target > 0"),
        ("theorem4", 1, PROBLEM | {"delta": 3}, "0 < delta < 1"),
        ("theorem4", 1, PROBLEM | {"n": 3}, "leave it out"),
        ("theorem5", 1, PROBLEM, "missing T"),
        ("kz2021_erm", 1, {}, "not a bound"),
        ("lemma10", 1, {"p": 2}, "does not depend on n"),
    ],
)
def test_solve_refusals(label, target, setting, message):
    with pytest.raises(InputError, match=message):
        theory.solve_for_n(label, target, setting)


def test_comparison_takes_what_applies_and_never_ranks_a_shape():
    excess = theory.compare([100, 10**6], PROBLEM)[0]
    assert set(excess.bounds) == {
        "theorem4",
        "theorem4_printed_inputs",
        "direct",
        "ssss2010",
        "ssss2010_halved",
    }
    assert excess.bounds["theorem4"][0].value == math.inf
    assert excess.shapes["li_liu2021"][1].shape < excess.bounds["direct"][1].value
    assert excess.least == ("direct", "direct")
    assert theory.compare([100], PROBLEM, ["theorem4"])[0].least == (None,)


def test_comparison_leaves_out_a_result_whose_own_range_is_missed():
    setting = PROBLEM | {"T": 10, "eta1": 0.5, "theta": 1}
    labels = {label for comparison in theory.compare([1000], setting) for label in comparison.bounds}
    assert "hrs2016_convex" in labels
    assert "theorem6" not in labels


@pytest.mark.parametrize(
    ("setting", "labels", "message"),
    [
        (PROBLEM | {"delta": 2}, [], "0 < delta < 1"),
        (PROBLEM | {"mu": 2}, [], "mu <= gamma"),
        (PROBLEM | {"fstar": 2}, [], "takes fstar"),
        (PROBLEM, ["theorem5"], "missing T"),
        (PROBLEM, ["lemma10"], "no rival"),
        ({"delta": 0.1}, [], "No bound has all its arguments"),
    ],
)
def test_comparison_refusals(setting, labels, message):
    with pytest.raises(InputError, match=message):
        theory.compare([1000], setting, labels)


def test_sizes_are_round_where_they_can_be():
    assert theory.log_spaced_sizes(1e2, 1e18, 5) == (100, 10**6, 10**10, 10**14, 10**18)
    assert theory.log_spaced_sizes(2, 4, 50) == (2, 3, 4)


@pytest.mark.parametrize(
    ("text", "at_100"),
    [("4/n", 0.04), ("n^2", 1e4), ("n**-0.5", 0.1), ("3*log(n)^2/sqrt(n)", 0.3 * math.log(100) ** 2)],
)
def test_scalings(text, at_100):
    assert parse_scaling(text)(100) == pytest.approx(at_100)


def test_plain_numbers_and_nonsense():
    assert [parse_scaling(text) for text in ("1E-3", "1/20", "2^10", str(2**60 + 1))] == [
        0.001,
        0.05,
        1024,
        2**60 + 1,
    ]
    assert [parse_scaling(text) for text in ("", "n+1", "4n", "0,05", "1,000", "abs(n)")] == [None] * 6
