"""Moment and tail inequalities in a Hilbert space. ||X||_p is the L_p norm of X's length."""

from math import e, exp, lgamma, log, pi, sqrt

from riskcert.theory.records import Evaluation, total
from riskcert.theory.result import Kind, Quantity, result

STABLE_SUMMANDS = (
    "Z_1..Z_n are independent, and each g_i is a function of all of them.",
    "|E[g_i | Z_i]| <= M, and g_i has mean 0 over Z_i alone.",
    "Changing Z_j, for j other than i, moves g_i by at most beta.",
)
CENTRED_SUMMANDS = "X_1..X_n are independent and centred, and the average of E|X_i|^p is at most m^p."
BOUNDED_SAMPLE = "X_1..X_n are i.i.d., with |X_i| <= M and variance at most sigma2."
BOUNDED_DIFFERENCES = "h has n independent inputs, and changing one moves h by at most beta."


def levels(n: int) -> int:
    """k = ceil(log2 n), exactly. It makes the bounds jump up at n = 2^j + 1."""
    return (n - 1).bit_length()


@result("theorem1", Quantity.STABLE_SUM, *STABLE_SUMMANDS)
def stable_sum_moment(*, n: int, p: float, M: float, beta: float) -> Evaluation:
    """The p-th moment of a sum of weakly dependent vectors.

    ||sum g_i||_p <= (sqrt(2p) + 1) (2 sqrt(n) M + 4 * 2^(1/(2p)) sqrt(p/e) n beta ceil(log2 n))
    """
    return total(
        independent=2 * sqrt(n) * M,
        dependence=4 * 2 ** (1 / (2 * p)) * sqrt(p / e) * n * beta * levels(n),
    ).times(sqrt(2 * p) + 1)


@result("eq2", Quantity.STABLE_SUM, *STABLE_SUMMANDS)
def fan_lei_stable_sum_moment(*, n: int, p: float, M: float, beta: float) -> Evaluation:
    """Fan and Lei's (2024) bound on the same moment.

    ||sum g_i||_p <= (sqrt2 + 1) (2 sqrt(np) M + 4 n p beta ceil(log2 n))
    """
    return total(independent=2 * sqrt(n * p) * M, dependence=4 * n * p * beta * levels(n)).times(sqrt(2) + 1)


@result("remark1_first", Quantity.TOOL, kind=Kind.FIGURE)
def independent_term_ratio(*, p: float) -> Evaluation:
    """Theorem 1's first term over Fan and Lei's.

    (sqrt(2p) + 1)/((sqrt2 + 1) sqrt p)
    """
    return Evaluation((sqrt(2) + 1 / sqrt(p)) / (sqrt(2) + 1))


@result("remark1_second", Quantity.TOOL, kind=Kind.FIGURE)
def dependence_term_ratio(*, p: float) -> Evaluation:
    """Theorem 1's second term over Fan and Lei's.

    remark1_first * 2^(1/(2p))/sqrt e
    """
    return Evaluation(independent_term_ratio.formula(p=p).value * independent_sum_ratio.formula(p=p).value)


@result("lemma6", Quantity.TOOL, "||X||_p <= a sqrt(p) + b p for every p >= 2.")
def tail_from_moments(*, delta: float, a: float, b: float) -> Evaluation:
    """A tail bound from bounds on all moments.

    |X| <= e (a sqrt L + b L), where L = log(e/delta)
    """
    L = 1 - log(delta)
    return total(subgaussian=e * a * sqrt(L), subexponential=e * b * L)


@result("lemma7", Quantity.MEAN_ERROR, BOUNDED_SAMPLE)
def vector_mean_error(*, n: int, delta: float, M: float, sigma2: float) -> Evaluation:
    """Bernstein's inequality for the mean of vectors.

    |mean - EX| <= sqrt(2 sigma2 log(2/delta)/n) + M log(2/delta)/n
    """
    rate = log(2 / delta) / n
    return total(variance=sqrt(2 * sigma2 * rate), range=M * rate)


@result("lemma7_smale_zhou", Quantity.MEAN_ERROR, BOUNDED_SAMPLE)
def vector_mean_error_doubled_range(*, n: int, delta: float, M: float, sigma2: float) -> Evaluation:
    """Lemma 7 with the looser 2M that is often quoted.

    |mean - EX| <= sqrt(2 sigma2 log(2/delta)/n) + 2M log(2/delta)/n
    """
    return vector_mean_error.formula(n=n, delta=delta, M=2 * M, sigma2=sigma2)


@result(
    "lemma8",
    Quantity.TOOL,
    "h >= 0 has independent inputs.",
    "Some h_i >= h, each ignoring input i, satisfy sum (h_i - h)^2 <= a h + b.",
)
def self_bounded_lower_tail(*, t: float, a: float, b: float, mean: float) -> Evaluation:
    """The chance that a weakly self-bounded function falls t below its mean.

    P(h <= mean - t) <= exp(-t^2/(2 a mean + 2b))
    """
    spread = 2 * (a * mean + b)
    return Evaluation(exp(-t * (t / spread)) if spread else 0.0)


@result("lemma9", Quantity.INDEPENDENT_SUM, CENTRED_SUMMANDS)
def independent_sum_moment(*, n: int, p: float, m: float) -> Evaluation:
    """The Marcinkiewicz-Zygmund inequality for vectors.

    ||sum X_i||_p <= 2 * 2^(1/(2p)) sqrt(np/e) m
    """
    return Evaluation(2 * 2 ** (1 / (2 * p)) * sqrt(n * p / e) * m)


@result("remark14", Quantity.TOOL, kind=Kind.FIGURE)
def independent_sum_ratio(*, p: float) -> Evaluation:
    """Lemma 9's constant over the 2 sqrt(np) that Fan and Lei's bound rests on.

    2^(1/(2p))/sqrt e: smaller than 1, though Lemma 9's constant is not the best possible
    """
    return Evaluation(2 ** (1 / (2 * p)) / sqrt(e))


@result("remark14_fan_lei", Quantity.INDEPENDENT_SUM, CENTRED_SUMMANDS)
def fan_lei_independent_sum_moment(*, n: int, p: float, m: float) -> Evaluation:
    """The Marcinkiewicz-Zygmund inequality that Remark 14 compares with.

    ||sum X_i||_p <= 2 sqrt(np) m
    """
    return Evaluation(2 * sqrt(n * p) * m)


@result("lemma10", Quantity.TOOL, "The vectors x_i are fixed, and the signs r_i are fair and independent.")
def signed_sum_constant(*, p: float) -> Evaluation:
    """The Khintchine-Kahane constant.

    ||sum r_i x_i||_p / sqrt(sum |x_i|^2) <= sqrt2 (Gamma((p + 1)/2)/sqrt pi)^(1/p)
    """
    return Evaluation(sqrt(2) * exp((lgamma((p + 1) / 2) - log(pi) / 2) / p))


@result("lemma11", Quantity.TOOL, BOUNDED_DIFFERENCES, "h is real.")
def bounded_difference_moment(*, n: int, p: float, beta: float) -> Evaluation:
    """McDiarmid's inequality as a moment bound.

    ||h - Eh||_p <= sqrt(2pn) beta
    """
    return Evaluation(sqrt(2 * p * n) * beta)


@result("lemma12", Quantity.TOOL, BOUNDED_DIFFERENCES)
def vector_bounded_difference_mean(*, n: int, beta: float) -> Evaluation:
    """The mean deviation of a vector function with bounded differences.

    E|h - Eh| <= sqrt(n) beta
    """
    return Evaluation(sqrt(n) * beta)


@result("lemma13", Quantity.TOOL, BOUNDED_DIFFERENCES)
def vector_bounded_difference_moment(*, n: int, p: float, beta: float) -> Evaluation:
    """McDiarmid's moment bound for vectors.

    ||h - Eh||_p <= (sqrt(2p) + 1) sqrt(n) beta
    """
    return total(
        fluctuation=bounded_difference_moment.formula(n=n, p=p, beta=beta).value,
        mean=vector_bounded_difference_mean.formula(n=n, beta=beta).value,
    )
