"""What an experiment returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]


@dataclass(frozen=True)
class Curve:
    label: str
    x: Sequence[float]
    y: Sequence[float]
    bound: bool = False


@dataclass(frozen=True)
class Panel:
    """Curves on log-log axes."""

    title: str
    x_label: str
    y_label: str
    curves: Sequence[Curve]

    @classmethod
    def of(
        cls,
        title: str,
        rows: Sequence[Row],
        x: str,
        y_label: str,
        measured: Sequence[str],
        bounds: Sequence[str],
    ) -> "Panel":
        """Columns of a table, drawn against its column `x`."""
        places = [row[x] for row in rows]
        names = (*measured, *bounds)
        return cls(
            title, x, y_label, [Curve(c, places, [row[c] for row in rows], c in bounds) for c in names]
        )


@dataclass(frozen=True)
class Study:
    """Tables by name, each a list of rows, and the plots of them. An infinite bound says nothing."""

    name: str
    summary: str
    tables: Mapping[str, Sequence[Row]]
    panels: Sequence[Panel]
