"""`riskcert audit`: the rows that sway the model, by the user's own labels."""

from pathlib import Path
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
    refuse_overwriting,
    with_option_groups,
)  # fmt: skip
from riskcert.errors import InputError


@with_option_groups
def audit(
    table: TablePath, columns: ColumnOptions, model: ModelOptions, file: FileOptions,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="How many rows to list.")] = 10,
    flip: Annotated[
        str | None,
        typer.Option(metavar="FEATURE", help="Find rows that decide its sign: age, or city=Oslo."),
    ] = None,
    flip_class: Annotated[
        str | None, typer.Option(metavar="CLASS", help="With three or more classes, whose coefficient.")
    ] = None,
    without: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="Refit without this row; repeat for a group.")
    ] = None,
    max_refits: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="The most rows to refit exactly. Default: a second's work."),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write every row as CSV.")] = None,
    as_json: AsJson = False,
) -> None:  # fmt: skip
    """Find the rows that sway the model: leave each one out, with a proved error bar.

    Example: riskcert audit loans.csv --target late --id loan --flip age --out rows.csv
    """
    refuse_overwriting(out, table, formats=(".csv",))
    if flip_class is not None and flip is None:
        raise InputError("--flip-class belongs to --flip FEATURE. Add that, or leave it out.")
    with terminal.progress(3 + sum(extra is not None for extra in (flip, without, out))) as stage:
        from riskcert.cli import removals
        from riskcert.cli.training import train
        from riskcert.report import findings
        from riskcert.tables import csv_text, write_file

        trained = train(table, columns, file, model, ProofOptions(), stage)
        data = trained.data
        stage("Leaving each row out")
        found = trained.audit(max_refits)
        leading = found.most_influential(top).to_dicts()
        flipped = removed = None
        if without:
            stage("Refitting")
            removed = removals.remove(found, data.labels.positions(without, "--without"))
        if flip is not None:
            stage("Searching for a flip")
            flipped = removals.find_flip(found, flip, flip_class)
        if out is not None:
            stage(f"Writing {out.name}")
            frame, label = found.to_frame(), data.labels.name
            write_file(out, csv_text(frame if label in frame.columns else frame.rename({"row": label})))

    notes = [*data.notes, *found.notes]
    if data.groups is not None:
        notes.append(
            "Rows are left out one at a time, not by --groups, so the loss above may be too hopeful."
        )
    if as_json:
        terminal.print_json({
            **found.to_dict(), **data.summary(), "alpha": found.model.alpha, "influential_rows": leading,
            "flip": flipped, "without": removed, "notes": notes,
        }, data.notes)  # fmt: skip
        return
    source = findings.Source(target=data.target.name, label=data.labels.name)
    terminal.print_sections([("Influence", findings.influence_sentence(leading, source.label))])
    terminal.print_table(findings.influence_cells(found, leading, source))
    terminal.print_sections([
        ("Meaning", findings.influence_legend(found)),
        *terminal.headed("Flip", [] if flipped is None else [removals.flip_sentence(flipped, source.label)]),
        *terminal.headed("Without", [] if removed is None else [removals.removal_sentence(removed)]),
        ("Predicts", findings.task_sentence(found.model, source.target)),
        ("Quality", findings.left_out_sentence(found)),
        *terminal.headed("Note", notes),
        *terminal.headed("Saved", [f"{out}, with all {data.X.shape[0]:,} rows."] if out else []),
    ])  # fmt: skip
