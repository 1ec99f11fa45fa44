"""Arrays as JSON values: readable lists when small, compressed bytes when large."""

import base64
import zlib
from typing import Any

import numpy as np

from riskcert.arrays import Floats

LISTED_NUMBERS = 10_000


def pack(array: Floats, single_precision: bool = False) -> Any:
    """Exact, unless `single_precision` lets a large array be rounded."""
    if array.size <= LISTED_NUMBERS:
        return array.tolist()
    magnitudes = np.abs(array[array != 0])
    fits = single_precision and ((magnitudes > 1e-30) & (magnitudes < 1e30)).all()
    kind = "<f4" if fits else "<f8"
    packed = base64.b64encode(zlib.compress(array.astype(kind).tobytes(), 1))
    return {"shape": list(array.shape), "type": kind, "zlib_base64": packed.decode()}


def unpack(saved: Any) -> Floats:
    if isinstance(saved, list):
        return np.array(saved, float)
    raw = zlib.decompress(base64.b64decode(saved["zlib_base64"]))
    return (
        np.frombuffer(raw, {"<f4": "<f4", "<f8": "<f8"}[saved["type"]]).reshape(saved["shape"]).astype(float)
    )
