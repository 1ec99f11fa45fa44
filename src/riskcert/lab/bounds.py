"""The paper's results by label, as plain numbers."""

from riskcert import theory


def bound(label: str, **arguments: float) -> float:
    answer = theory.lookup(label).evaluate(arguments)
    assert isinstance(answer, theory.Evaluation)
    return answer.value
