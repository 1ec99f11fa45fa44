"""`riskcert plan`: what more rows would bring, and how many a goal needs."""

from typing import Annotated

import typer

from riskcert.cli import terminal
from riskcert.cli.options import (
    AsJson,
    ColumnOptions,
    FileOptions,
    ModelOptions,
    ProofOptions,
    TablePath,
    require_positive,
    with_option_groups,
)  # fmt: skip
from riskcert.errors import InputError


@with_option_groups
def plan(
    table: TablePath, columns: ColumnOptions, model: ModelOptions, proof: ProofOptions, file: FileOptions,
    goal: Annotated[
        float | None, typer.Option(metavar="EXCESS", help="The gap to the best model that you want to reach.")
    ] = None,
    guarantee: Annotated[bool, typer.Option(help="Forecast the guarantee too, which takes longer.")] = True,
    as_json: AsJson = False,
) -> None:  # fmt: skip
    """Forecast the gain from more rows, and the rows that a goal needs.

    Example: riskcert plan loans.csv --target late --goal 0.001
    """
    require_positive("--goal", goal)
    if proof.against_alpha is not None:
        raise InputError("--against-alpha has no forecast. To plan for that penalty, give it as --alpha.")
    with terminal.progress(3 + guarantee) as stage:
        from riskcert.cli.training import train
        from riskcert.report import findings

        trained = train(table, columns, file, model, proof, stage)
        cert = None
        if guarantee:
            stage("Proving today's guarantee")
            cert = trained.certify(proof)
        stage("Forecasting")
        found = trained.plan(proof, cert, goal)

    data, words = trained.data, findings.goal_sentence(found)
    notes = [*data.notes, *([] if cert is None else findings.guarantee_caveats(cert))]
    if as_json:
        values = {"goal" if name == "target" else name: value for name, value in found.to_dict().items()}
        terminal.print_json({**values, **data.summary(), "notes": notes}, data.notes)
        return
    terminal.print_sections([
        *terminal.headed("Goal", [words] if words else []),
        ("More rows", findings.forecast_sentence(found)),
    ])  # fmt: skip
    terminal.print_table(findings.forecast_cells(found))
    terminal.print_sections([
        ("Meaning", findings.forecast_legend(found)),
        ("Penalty", findings.penalty_sentence(found)),
        ("Predicts", findings.task_sentence(trained.named(trained.model), data.target.name)),
        *terminal.headed("Note", notes),
    ])  # fmt: skip
