"""The bridge from a loss to the kernels: one C function a loss, which evaluates a tile of rows.

Kernels take that function's address, so each is compiled once for every loss, a user's own included.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from riskcert.arrays import Floats
from riskcert.compiled import OPTIONS, cached, kernel

_POINTER = types.CPointer(types.float64)
# (rows, scores a row, stride, parameter, scores, targets, values, slopes, curvatures).
# Score j of row i is at j * stride + i, and likewise its slope and curvature.
_SIGNATURE = types.void(types.int64, types.int64, types.int64, types.float64, *[_POINTER] * 5)


class CompiledLoss(NamedTuple):
    """What a kernel needs in order to call a loss. It is valid in this process only."""

    address: int
    parameter: float


def compile_tile(tile: Callable[..., None], *, keep: bool) -> Any:
    """Compile a function of the signature above; `keep` caches it on disk."""
    compiler = partial(numba.cfunc, _SIGNATURE, **OPTIONS)
    return cached(compiler, tile) if keep else compiler()(tile)


@intrinsic  # type: ignore[untyped-decorator]
def call_loss(
    typing_context: Any, address: Any, parameter: Any, count: Any,
    scores: Any, targets: Any, values: Any, slopes: Any, curvatures: Any,
) -> Any:  # fmt: skip
    """In a kernel: fill values, slopes and curvatures for the first `count` rows.

    All arrays are contiguous float64; scores, slopes and curvatures have shape (k, at least count).
    """

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        arrays = [
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args[3:], given[3:], strict=True)
        ]
        shape = [builder.extract_value(arrays[0].shape, axis) for axis in (0, 1)]
        arguments = [given[2], *shape, given[1], *(array.data for array in arrays)]
        prototype = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.inttoptr(given[0], prototype.as_pointer()), arguments)
        return context.get_dummy_value()

    scalars = types.int64, types.float64, types.int64
    return types.void(*scalars, scores, targets, values, slopes, curvatures), build


@kernel
def evaluate_rows(
    address: int, parameter: float, scores: Floats, targets: Floats,
    values: Floats, slopes: Floats, curvatures: Floats,
) -> None:  # fmt: skip
    call_loss(address, parameter, len(targets), scores, targets, values, slopes, curvatures)
