"""`riskcert bound`: list, evaluate, compare and invert the paper's results."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from riskcert.errors import InputError

if TYPE_CHECKING:
    from riskcert.theory import Comparison, Evaluation, Shape
    from riskcert.theory.result import AnyResult
    from riskcert.theory.sweeps import Setting

# Enough to show the jump after each power of two.
PLOT_POINTS = 400
NOT_A_BOUND = "Order only, not a bound: its unknown constant is set to 1, so only its slope means anything."


def bound(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="WORDS", help="An action, results, and NAME=VALUE arguments."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    target: Annotated[float | None, typer.Option(help="solve: the value to reach.")] = None,
    smallest: Annotated[float, typer.Option("--from", help="compare: the first n.")] = 1e2,
    largest: Annotated[float, typer.Option("--to", help="compare: the last n.")] = 1e9,
    points: Annotated[int, typer.Option(help="compare: rows in the table.")] = 8,
    plot: Annotated[Path | None, typer.Option(help="compare: write a .png, .svg or .pdf plot.")] = None,
) -> None:
    """Evaluate the paper's theorems and their rivals, compare them, or solve for n.

    \b
    riskcert bound list
    riskcert bound show theorem4
    riskcert bound theorem3 n=1000 delta=0.05 M=1 beta=0.001 V=0.25
    riskcert bound compare delta=0.05 M=2 gamma=1 mu=1 Fstar=2/n --plot b.png
    riskcert bound solve theorem3 --target 0.1 delta=0.05 M=1 beta=4/n V=0.25

    A value may move with n: 4/n, n^2, 3*log(n), 1/sqrt(n).
    """
    labels = [word for word in words or [] if "=" not in word]
    assignments = [word for word in words or [] if "=" in word]
    action = "evaluate" if words else "list"
    if labels and labels[0].lower() in ("list", "show", "evaluate", "compare", "solve"):
        action = labels.pop(0).lower()
    if plot is not None and action != "compare":
        raise InputError("--plot goes with `riskcert bound compare`.")
    if target is not None and action != "solve":
        raise InputError("--target goes with `riskcert bound solve`.")
    setting = _parse(assignments)
    if action == "list":
        _list(as_json)
    elif action == "show":
        _show(_only(labels), as_json)
    elif action == "evaluate":
        _evaluate(_only(labels), setting, as_json)
    elif action == "solve":
        _solve(_only(labels), target, setting, as_json)
    else:
        from riskcert.theory import compare, log_spaced_sizes

        comparisons = compare(log_spaced_sizes(smallest, largest, points), setting, labels)
        if plot is not None:
            from riskcert.report.bound_plot import save_comparison_plot

            fine = compare(log_spaced_sizes(smallest, largest, PLOT_POINTS), setting, labels)
            save_comparison_plot(fine, plot, "  ".join(assignments))
        _print_comparisons(comparisons, plot, as_json)


def _parse(assignments: Sequence[str]) -> Setting:
    from riskcert.theory.arguments import ARGUMENTS
    from riskcert.theory.scaling import Scaling, parse_scaling

    setting: dict[str, float | Scaling] = {}
    for assignment in assignments:
        name, _, text = assignment.partition("=")
        value = parse_scaling(text.removesuffix(","))
        if not name or value is None:
            allowed = f" Need {ARGUMENTS[name].allowed(name)}." if name in ARGUMENTS else ""
            raise InputError(
                f"Cannot read {assignment}: write NAME=VALUE without spaces, where the value is a finite "
                f"number (0.05, 1e6) or a product such as 4/n, n^2 or 3*log(n).{allowed}"
            )
        if name in setting:
            raise InputError(f"{name} is given twice: keep one.")
        setting[name] = value
    return setting


def _only(labels: Sequence[str]) -> AnyResult:
    from riskcert.theory import lookup

    if len(labels) != 1:
        raise InputError(
            f"Name one result (got {', '.join(labels) or 'none'}), then its arguments as NAME=VALUE. "
            "`riskcert bound list` shows the results."
        )
    return lookup(labels[0])


def _list(as_json: bool) -> None:
    from riskcert.theory import Kind, results

    if as_json:
        _print_json({"results": [_description(found) for found in results()]})
        return
    for quantity, group in groupby(results(), key=lambda found: found.quantity):
        print(quantity.capitalize())
        _print_rows(
            (found.label, found.summary + (f" [{found.kind}]" if found.kind is Kind.SHAPE else ""))
            for found in group
        )
    print("\n`riskcert bound show RESULT` gives its formula, hypotheses and arguments.")


def _description(found: AnyResult) -> dict[str, object]:
    return {
        **_identity(found),
        "function": f"riskcert.theory.{found.__name__}",
        "summary": found.summary,
        "statement": found.statement,
        "arguments": {
            name: {"meaning": arg.meaning, "allowed": arg.allowed(name), "required": name in found.required}
            for name, arg in found.arguments.items()
        },
    }


def _identity(found: AnyResult) -> dict[str, object]:
    return {
        "result": found.label,
        "kind": found.kind,
        "quantity": found.quantity,
        "hypotheses": found.hypotheses,
    }


def _show(found: AnyResult, as_json: bool) -> None:
    if as_json:
        _print_json(_description(found))
        return
    print(f"{found.label} ({found.kind}): riskcert.theory.{found.__name__}")
    _print_statement(found)
    print("Arguments")
    _print_rows(
        (name, arg.allowed(name), arg.meaning + ("" if name in found.required else " (optional)"))
        for name, arg in found.arguments.items()
    )
    if "Fstar" in found.missing(found.required):
        print("Give Fstar or V; with both, the better is used.")


def _evaluate(found: AnyResult, setting: Setting, as_json: bool) -> None:
    from riskcert.theory import Kind, Shape
    from riskcert.theory.sweeps import resolve

    values = resolve(found, setting)
    answer = found.evaluate(values)
    if as_json:
        _print_json({**_identity(found), "arguments": values, **_answer_json(answer)})
        return
    if isinstance(answer, Shape):
        print(f"{found.label}: shape {answer.shape:.6g}. {NOT_A_BOUND}")
    elif answer.reason:
        print(f"{found.label} = inf. {answer.reason}")
    else:
        status = "" if found.kind is Kind.FIGURE else f"  ({found.kind}, guaranteed under its hypotheses"
        if status:
            status += f" with probability at least 1 - {values['delta']:g})" if "delta" in values else ")"
        print(f"{found.label} = {answer.value:{'d' if isinstance(answer.value, int) else '.12g'}}{status}")
    _print_numbers("Terms", answer.terms)
    _print_numbers("Along the way", {} if isinstance(answer, Shape) else answer.details)
    _print_statement(found)


def _answer_json(answer: Evaluation | Shape) -> dict[str, object]:
    fields = asdict(answer)
    if fields.get("shape") == math.inf:
        return {**fields, "shape": None, "reason": "The formula leaves floating-point range."}
    return {**fields, "value": None} if fields.get("reason") else fields


def _solve(found: AnyResult, target: float | None, setting: Setting, as_json: bool) -> None:
    from riskcert.theory import solve_for_n
    from riskcert.theory.search import DOUBLINGS

    if target is None:
        raise InputError("solve is missing --target, the value that the bound must reach (target > 0).")
    size = solve_for_n(found.label, target, setting)
    if as_json:
        _print_json({**_identity(found), **{k: v for k, v in asdict(size).items() if k != "label"}})
        return
    if size.n is None:
        print(size.reason)
        return
    print(
        f"n = {size.n:,} is the first at which {found.label} is at most {target:g}; it is {size.value:.9g}."
    )
    if size.lasting_n is None:
        print(f"It does not stay there all the way to n = 2^{DOUBLINGS}.")
    elif size.lasting_n > size.n:
        print(f"It climbs back over the target, and stays under from n = {size.lasting_n:,}.")
    _print_statement(found)


def _print_comparisons(comparisons: Sequence[Comparison], plot: Path | None, as_json: bool) -> None:
    if as_json:
        tables = [_comparison_json(comparison) for comparison in comparisons]
        _print_json({"comparisons": tables, "plot": str(plot) if plot else None})
        return
    for comparison in comparisons:
        print(comparison.quantity.capitalize())
        bounds, shapes = comparison.bounds, comparison.shapes
        header = ["n", *bounds, "least bound", *(f"~{label}" for label in shapes)]
        rows = [
            [
                f"{n:,}",
                *(f"{column[row].value:.4g}" for column in bounds.values()),
                least or "none",
                *(f"~{column[row].shape:.2g}" for column in shapes.values()),
            ]
            for row, (n, least) in enumerate(zip(comparison.sizes, comparison.least, strict=True))
        ]
        _print_rows([header, *rows])
        for label, column in bounds.items():
            if reasons := [cell.reason for cell in column if cell.reason]:
                print(f"  inf, {label}: {reasons[-1]}")
        if shapes:
            print(f"  ~ {NOT_A_BOUND}")
        print()
    print("Each bound has its own algorithm and hypotheses: see `riskcert bound show RESULT`.")
    if plot is not None:
        print(f"Plot written to {plot}")


def _comparison_json(comparison: Comparison) -> dict[str, object]:
    return {
        "quantity": comparison.quantity,
        "n": comparison.sizes,
        "least": comparison.least,
        "bounds": {label: list(map(_answer_json, cells)) for label, cells in comparison.bounds.items()},
        "shapes": {label: list(map(_answer_json, cells)) for label, cells in comparison.shapes.items()},
    }


def _print_statement(found: AnyResult) -> None:
    print(found.summary)
    _print_rows([line] for line in found.statement.splitlines())
    if found.hypotheses:
        print("Hypotheses")
        _print_rows([hypothesis] for hypothesis in found.hypotheses)


def _print_numbers(title: str, numbers: Mapping[str, float]) -> None:
    if numbers:
        print(title)
        _print_rows((name, f"{number:.6g}") for name, number in numbers.items())


def _print_rows(rows: Iterable[Sequence[str]]) -> None:
    """Aligned columns that are never wrapped or cut, so that a pipe keeps every digit."""
    table = list(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print(("  " + "  ".join(map(str.ljust, row, widths))).rstrip())


def _print_json(payload: Mapping[str, object]) -> None:
    print(json.dumps(payload, indent=2, allow_nan=False))
