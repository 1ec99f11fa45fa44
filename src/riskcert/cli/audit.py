"""`riskcert audit`: the rows that sway the model, by the user's own labels."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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

if TYPE_CHECKING:
    from riskcert.api.audit_result import Audit

_FLIP_ROWS = 10_000
_LISTED_ROWS = 20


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
    with terminal.progress(3 + (flip is not None) + (out is not None)) as stage:
        from riskcert.cli.training import train
        from riskcert.report import findings
        from riskcert.tables import csv_text, write_file

        trained = train(table, columns, file, model, ProofOptions(), stage)
        data = trained.data
        stage("Leaving each row out")
        found = trained.audit(max_refits)
        leading = found.most_influential(top).to_dicts()
        flipped = None
        if flip is not None:
            stage("Searching for a flip")
            flipped = _flip(found, flip, flip_class)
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
            "flip": flipped, "notes": notes,
        }, data.notes)  # fmt: skip
        return
    source = findings.Source(target=data.target.name, label=data.labels.name)
    terminal.print_sections([("Influence", findings.influence_sentence(leading, source.label))])
    terminal.print_table(findings.influence_cells(found, leading, source))
    terminal.print_sections([
        ("Meaning", findings.influence_legend(found)),
        *terminal.headed("Flip", [] if flipped is None else [_flip_sentence(flipped, source.label)]),
        ("Predicts", findings.task_sentence(found.model, source.target)),
        ("Quality", findings.left_out_sentence(found)),
        *terminal.headed("Note", notes),
        *terminal.headed("Saved", [f"{out}, with all {data.X.shape[0]:,} rows."] if out else []),
    ])  # fmt: skip


def _flip(found: "Audit", feature: str, label: str | None) -> dict[str, Any]:
    from riskcert.tables.names import listed, match_columns, quoted

    model, score = found.model, 0
    if model.feature_names is None:
        if not feature.isdecimal() or int(feature) >= model.n_features:
            raise InputError(f"--flip is {feature!r}; give a feature's index, below {model.n_features}.")
        place = int(feature)
    else:
        names = [each.name for each in model.transformer.features_ if each.role != "unseen"]
        if (name := match_columns([feature], names).get(feature)) is None:
            levels = [each for each in names if each.casefold().startswith(f"{feature.casefold()}=")]
            raise InputError(
                f"--flip is {quoted(feature)}; give one of the features {listed(levels or names)}."
            )
        feature, place = name, model.feature_names.index(name)
    if len(model.params) > 1:
        classes = model.classes.tolist()
        if (label := match_columns([label or ""], classes).get(label or "")) is None:
            raise InputError(
                f"Each class has its own coefficient. Give --flip-class one of {listed(classes)}."
            )
        score = classes.index(label)
    elif label is not None:
        raise InputError("--flip-class is for three or more classes. Leave it out.")
    removal = found.flip_coefficient(place, label=label, max_rows=_FLIP_ROWS)
    return {
        "feature": feature, "class": label, "coefficient": float(model.coef[score, place]),
        "refitted_coefficient": removal and float(removal.model.coef[score, place]),
        "rows": removal and removal.rows,
    }  # fmt: skip


def _flip_sentence(flip: dict[str, Any], label: str) -> str:
    from riskcert.report.findings import shown
    from riskcert.tables.names import counted, quoted

    name = quoted(flip["feature"]) + ("" if flip["class"] is None else f" for {quoted(flip['class'])}")
    if (rows := flip["rows"]) is None:
        return (
            f"No set of up to {_FLIP_ROWS:,} rows was found whose removal changes the sign of {name}. That "
            "is a search's result, not a proof."
        )
    more = f" and {len(rows) - _LISTED_ROWS:,} more (--json lists all)" if len(rows) > _LISTED_ROWS else ""
    return (
        f"Removing {counted(len(rows), 'row')} turns the coefficient of {name} from "
        f"{shown(flip['coefficient'])} to {shown(flip['refitted_coefficient'])}, as a refit confirms. "
        f"By {label}: {', '.join(map(shown, rows[:_LISTED_ROWS]))}{more}."
    )
