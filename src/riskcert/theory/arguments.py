"""What each symbol means, and the range in which the results accept it."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from riskcert.errors import InputError

# Far beyond any sample, yet room for T = n^8 at the largest n that a search visits.
LARGEST_COUNT = 1e150


@dataclass(frozen=True)
class Argument:
    """A symbol's meaning and its interval, which is always open above."""

    meaning: str
    low: float = 0
    high: float = math.inf
    low_allowed: bool = True
    whole: bool = False

    def allowed(self, name: str) -> str:
        """The range in words, such as "0 < delta < 1"."""
        if self.whole:
            return f"a whole number, {self.low:g} <= {name} < {self.high:g}"
        if self.high < math.inf:
            return f"{self.low:g} {'<=' if self.low_allowed else '<'} {name} < {self.high:g}"
        return f"{name} {'>=' if self.low_allowed else '>'} {self.low:g}, finite"

    def check(self, name: str, value: object) -> float:
        """The value as a plain int or float, so that NumPy's narrow types cannot overflow in a formula."""
        if isinstance(value, Real) and not isinstance(value, bool):
            try:
                number = float(value)
            except OverflowError:
                number = math.inf
            if self.low < number < self.high or (self.low_allowed and number == self.low):
                if not self.whole:
                    return number
                if number.is_integer():
                    return int(value) if isinstance(value, Integral) else int(number)
        raise InputError(f"{name}={value} is not allowed: need {self.allowed(name)} ({self.meaning}).")


def positive(meaning: str, below: float = math.inf) -> Argument:
    return Argument(meaning, high=below, low_allowed=False)


def count(meaning: str, least: int = 1) -> Argument:
    return Argument(meaning, low=least, high=LARGEST_COUNT, whole=True)


ARGUMENTS = {
    "n": count("sample size", least=2),
    "T": count("number of steps"),
    "d": count("dimension"),
    "delta": positive("probability that the bound fails", below=1),
    "p": Argument("order of the moment", low=2),
    "M": Argument("bound on the length of one gradient, or of one summand"),
    "M_loss": Argument("Lipschitz constant of the loss without its regulariser"),
    "beta": Argument("most that swapping one sample moves a gradient, or a summand"),
    "gamma": positive("smoothness"),
    "mu": positive("strong convexity, or the PL constant"),
    "kappa": Argument("condition number gamma/mu", low=1),
    "rho": Argument("strong-growth constant", low=1),
    "V": Argument("upper bound on E|grad f(w*;Z)|^2"),
    "Fstar": Argument("upper bound on the least population risk F(w*)"),
    "F1": Argument("empirical risk at the starting point"),
    "D": Argument("upper bound on the distance |A(S) - w*|"),
    "g": Argument("upper bound on the empirical gradient's length at the output"),
    "E": Argument("the value of Theorem 4"),
    "eps": Argument("optimisation error F_S(w) - min F_S"),
    "eps_i": Argument("optimisation error of the run with one sample swapped"),
    "eta": positive("free trade-off parameter"),
    "eta1": positive("first step size"),
    "theta": Argument("decay of the steps eta1 t^-theta"),
    "t0": Argument("offset of the steps 2/(mu(t + t0))", low=1),
    "t": positive("deviation below the mean"),
    "a": Argument("the constant a of the hypothesis"),
    "b": Argument("the constant b of the hypothesis"),
    "m": Argument("p-th root of the average of E|X_i|^p"),
    "mean": Argument("expectation of h"),
    "sigma2": Argument("variance E|X - EX|^2"),
    "lambda": positive("strength of the penalty lambda |w|^2/2"),
    "beta_loss": Argument("most that swapping one sample moves the loss"),
    "C": Argument("the loss lies in [0, C]"),
    "c": positive("the steps are at most c/t"),
    "B0": Argument("Bernstein constant"),
    "r": positive("radius of a ball about 0 that holds W"),
    "u": positive("width of the covering net; 1/n^2 unless given"),
    "M0": Argument("bound on |grad f(w*;z)|"),
    "G0": Argument("Lipschitz constant of F on W"),
    "P0": Argument("Lipschitz constant of the regulariser on W"),
    "gamma_loss": positive("smoothness of the loss without its regulariser"),
    "M0_loss": Argument("bound on the gradient at w* of the loss without its regulariser"),
    "Hstar": Argument("F(w*) less the regulariser at w*"),
    "X": positive("self-concordance radius; for logistic loss, the bound on |x|"),
    "B1": Argument("bound on the loss's gradient where |w| <= w_norm"),
    "B2": positive("bound on the trace of the loss's Hessian where |w| <= w_norm"),
    "w_norm": Argument("length of the unregularised population minimiser"),
}
