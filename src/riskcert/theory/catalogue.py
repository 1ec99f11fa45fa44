"""Finding a result by the paper's label."""

import difflib
import re

from riskcert.errors import InputError
from riskcert.theory.result import REGISTRY, AnyResult, Quantity


def results() -> tuple[AnyResult, ...]:
    """Every result, grouped by the quantity it speaks of."""
    return tuple(found for quantity in Quantity for found in REGISTRY.values() if found.quantity is quantity)


def lookup(label: str) -> AnyResult:
    """The result with this label ("theorem3", "Theorem 3") or function name."""
    wanted = _plain(label)
    for found in REGISTRY.values():
        if wanted in (_plain(found.label), _plain(found.__name__)):
            return found
    parts = [known for known in REGISTRY if known.lower().startswith((f"{wanted}_", f"{wanted}."))]
    near = parts or difflib.get_close_matches(label.lower(), REGISTRY)
    hint = f" Did you mean {' or '.join(near)}?" if near else ""
    raise InputError(f"No result is labelled {label!r}.{hint} `riskcert bound list` shows them all.")


def _plain(label: str) -> str:
    return re.sub(r"[\s._-]", "", label.lower())
