"""Results as values that strict JSON can hold."""

import math
from typing import Any


def plain(value: Any) -> Any:
    """NumPy's scalars become Python's, tuples become lists, and infinity becomes None."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
