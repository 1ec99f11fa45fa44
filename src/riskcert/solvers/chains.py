"""Definition 6 step by step: projected SGD, for one chain or for several independent ones at once.

A step waits on the one before it, so a lone chain leaves the processor mostly idle. Interleaved chains fill
those waits, and share each call of the loss.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from riskcert.arrays import Floats, Integers
from riskcert.compiled import OPTIONS, cached
from riskcert.losses.calls import call_loss
from riskcert.problem import Problem
from riskcert.rows.keys import stream
from riskcert.rows.layouts import by_layout
from riskcert.solvers.sampling import Pool, Sampler
from riskcert.solvers.schedules import Schedule

# Steps in one call of the kernel, over all chains: their rows' numbers stay in cache, and Ctrl-C is heard.
_BATCH = 2**15
_LOOKAHEAD = 8
_LANES = 8
_VECTOR, _FAST = ir.VectorType(ir.DoubleType(), _LANES), ("contract",)


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(typing_context: Any, array: Any, place: Any) -> Any:
    """In a kernel: start loading array[place] into the cache."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, given[0]).data
        pointer = builder.bitcast(builder.gep(data, [given[1]]), ir.IntType(8).as_pointer())
        read, keep, as_data = (ir.IntType(32)(flag) for flag in (0, 3, 1))
        prototype = ir.FunctionType(ir.VoidType(), [pointer.type, *[read.type] * 3])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], prototype)
        builder.call(hint, [pointer, read, keep, as_data])
        return context.get_dummy_value()

    return types.void(array, types.int64), build


def _spread(builder: Any, value: Any) -> Any:
    lanes = ir.Constant(ir.VectorType(value.type, _LANES), None)
    first = builder.insert_element(lanes, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, lanes, ir.Constant(ir.VectorType(ir.IntType(32), _LANES), None))


@contextmanager
def _lanes(context: Any, builder: Any, signature: Any, given: Any) -> Iterator[tuple[Any, Any]]:
    """Loop over (stored, first, count, vector): give eight entries, padded with 0, and their place.

    The compiler's own vector loops leave a short row, and the end of any row, to scalar code.
    """
    stored, vector = (context.make_array(signature.args[i])(context, builder, given[i]).data for i in (0, 3))
    first, count = given[1:3]
    kind = ir.VectorType(stored.type.pointee, _LANES)
    numbers = ir.Constant(ir.VectorType(count.type, _LANES), list(range(_LANES)))
    with cgutils.for_range_slice(builder, count.type(0), count, count.type(_LANES)) as (at, _):
        mask = builder.icmp_signed("<", numbers, _spread(builder, builder.sub(count, at)))
        source = builder.bitcast(builder.gep(stored, [builder.add(first, at)]), kind.as_pointer())
        arguments = [source, ir.IntType(32)(1), mask, ir.Constant(kind, None)]
        prototype = ir.FunctionType(kind, [argument.type for argument in arguments])
        name = f"llvm.masked.load.v{_LANES}{kind.element.intrinsic_name}.p0"
        entries = builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), arguments)
        place = builder.bitcast(builder.gep(vector, [at]), _VECTOR.as_pointer())
        yield entries if kind == _VECTOR else builder.fpext(entries, _VECTOR), place


@intrinsic  # type: ignore[untyped-decorator]
def _lane_dot(typing_context: Any, stored: Any, first: Any, count: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        totals = [cgutils.alloca_once_value(builder, ir.Constant(_VECTOR, None)) for _ in range(2)]
        with _lanes(context, builder, signature, given) as (entries, place):
            for total, other in zip(totals, (builder.load(place, align=8), entries), strict=True):
                product = builder.fmul(entries, other, flags=_FAST)
                builder.store(builder.fadd(builder.load(total), product, flags=_FAST), total)
        prototype = ir.FunctionType(_VECTOR.element, [_VECTOR.element, _VECTOR])
        add = cgutils.get_or_insert_function(
            builder.module, prototype, f"llvm.vector.reduce.fadd.v{_LANES}f64"
        )
        sums = [
            builder.call(add, [_VECTOR.element(-0.0), builder.load(t)], fastmath=("reassoc",)) for t in totals
        ]
        return context.make_tuple(builder, signature.return_type, sums)

    return types.UniTuple(types.float64, 2)(stored, first, count, vector), build


@intrinsic  # type: ignore[untyped-decorator]
def _lane_add(typing_context: Any, stored: Any, first: Any, count: Any, vector: Any, factor: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        with _lanes(context, builder, signature, given) as (entries, place):
            product = builder.fmul(entries, _spread(builder, given[4]), flags=_FAST)
            builder.store(builder.fadd(builder.load(place, align=8), product, flags=_FAST), place, align=8)
        return context.get_dummy_value()

    return types.void(stored, first, count, vector, types.float64), build


def _dense_dot(matrix: Any, stored: Floats, first: Any, count: int, vector: Floats) -> Any:
    return _lane_dot(stored, first, count, vector)


def _sparse_dot(matrix: Any, stored: Floats, first: Any, count: int, vector: Floats) -> Any:
    dot = length = 0.0
    for entry in range(first, first + np.uint64(count)):
        dot += stored[entry] * vector[np.uint64(matrix[1][entry])]
        length += np.float64(stored[entry]) ** 2
    return dot, length


def _dense_add(matrix: Any, stored: Floats, first: Any, count: int, vector: Floats, factor: float) -> None:
    _lane_add(stored, first, count, vector, factor)


def _sparse_add(matrix: Any, stored: Floats, first: Any, count: int, vector: Floats, factor: float) -> None:
    for entry in range(first, first + np.uint64(count)):
        vector[np.uint64(matrix[1][entry])] += factor * stored[entry]


def _dense_span(matrix: Any, row: Any) -> Any:
    return row * np.uint64(matrix.shape[1]), np.int64(matrix.shape[1])


def _sparse_span(matrix: Any, row: Any) -> Any:
    starts = matrix[2][row:]
    return np.uint64(starts[0]), np.int64(starts[1] - starts[0])


_row_span = by_layout(_dense_span, _sparse_span)
"""Where a row starts among the matrix's stored values, and how many it has."""
_row_dot = by_layout(_dense_dot, _sparse_dot)
"""One row's product with a vector, and with itself."""
_add_row = by_layout(_dense_add, _sparse_add)
"""vector += factor * row."""


def _take_steps(
    matrix: Any, stored: Floats, targets: Floats, picks: Integers, etas: Floats,
    address: int, parameter: float,
    alpha: float, ball: float, constant: float, free: bool, average: bool,
    vectors: Floats, offsets: Floats, sums: Floats, offset_sums: Floats,
    state: Floats, work: Floats, path: Floats,
) -> None:  # fmt: skip
    """A model is scale * vectors, so that shrinking and projecting cost O(1), plus a free intercept.

    Likewise the step-weighted sum of the iterates is sums + share * vectors. `constant` is what a
    penalised intercept multiplies: 1, or 0 when there is none.
    """
    chains, k, d = vectors.shape[0], vectors.shape[1], vectors.shape[2] - 1
    scales, squares, shares = state[0], state[1], state[2]
    scores, slopes, curvatures = work[0], work[1], work[2]
    values, labels, lengths = work[3, 0], work[4, 0], work[5, 0]
    ahead = (_LOOKAHEAD + chains - 1) // chains
    for t in range(len(etas)):
        eta, later = etas[t], min(t + ahead, len(etas) - 1)
        for c in range(chains):
            coming, row = np.uint64(picks[c, later]), np.uint64(picks[c, t])
            first, count = _row_span(matrix, coming)
            for e in range(0, min(count + 7, 128), 8):
                _prefetch(stored, np.int64(first) + e)
            _prefetch(targets, coming)
            (first, count), labels[c] = _row_span(matrix, row), targets[row]
            for j in range(k):
                dot, length = _row_dot(matrix, stored, first, count, vectors[c, j])
                scores[j, c] = scales[c] * dot + (scales[c] * vectors[c, j, d] + offsets[c, j])
                lengths[c] = length + constant
        call_loss(address, parameter, chains, scores, labels, values, slopes, curvatures)
        shrink = 1 - eta * alpha
        for c in range(chains):
            row = np.uint64(picks[c, t])
            first, count = _row_span(matrix, row)
            if len(path):
                for j in range(k):
                    for e in range(d + 1):
                        path[t, c, j, e] = scales[c] * vectors[c, j, e]
                    path[t, c, j, d] += offsets[c, j]
            share = shares[c] + eta * scales[c]
            scale, square = scales[c] * shrink, squares[c] * shrink * shrink
            if not 1e-4 < abs(scale) < 1e4:
                square = 0.0
                for j in range(k):
                    for e in range(d + 1):
                        sums[c, j, e] += share * vectors[c, j, e]
                        vectors[c, j, e] *= scale
                        square += vectors[c, j, e] ** 2
                scale, share = 1.0, 0.0
            rate = -eta / scale
            for j in range(k):
                vector, move, factor = vectors[c, j], -eta * slopes[j, c], rate * slopes[j, c]
                _add_row(matrix, stored, first, count, vector, factor)
                vector[d] += factor * constant
                square += move * (2 * shrink * (scores[j, c] - offsets[c, j]) + move * lengths[c])
                if average:
                    total = sums[c, j]
                    _add_row(matrix, stored, first, count, total, -share * factor)
                    total[d] -= share * factor * constant
                    offset_sums[c, j] += eta * offsets[c, j]
                if free:
                    offsets[c, j] += move
            if square > ball * ball:
                scale, square = scale * ball / math.sqrt(square), ball * ball
            scales[c], squares[c], shares[c] = scale, square, share


# The loop allocates nothing, and counting references to its slices would cost as much as its arithmetic.
_take_steps = cached(numba.njit, _take_steps, nogil=True, _nrt=False, **OPTIONS)


class Chains:
    """Independent runs of SGD on one problem's rows, one for each seed.

    Args:
        ball: each step ends with a projection of the penalised parameters on this radius.
        samplers: each chain's own sample of the rows; by default all of them, by weight.
        start: w_1, within the ball; by default 0.
        average: keep the step-weighted average too.
    """

    def __init__(
        self, problem: Problem, schedule: Schedule, ball: float, seeds: Sequence[int], *,
        samplers: Sequence[Sampler] | None = None, start: Floats | None = None, average: bool = False,
    ) -> None:  # fmt: skip
        self.problem, self.schedule, self.ball, self.steps = problem, schedule, float(ball), 0
        self._pool, self._average, self._step_sum = Pool.of(problem.rows), bool(average), 0.0
        self._samplers = [self._pool.sampler] * len(seeds) if samplers is None else samplers
        self._sequences = [stream(seed, "sgd") for seed in seeds]
        count, (k, width) = len(seeds), problem.shape
        # The coefficients are padded to whole lanes, and the intercept comes last.
        d = problem.rows.n_features
        padded = (math.ceil(d / _LANES) + 1) * _LANES
        self._columns = np.append(np.arange(d), padded - 1)[:width]
        memory = np.zeros(2 * count * k * padded + _LANES)
        aligned = memory[-memory.ctypes.data // 8 % _LANES :][: len(memory) - _LANES]
        self._vectors, self._sums = aligned.reshape(2, count, k, padded)
        self._offsets, self._offset_sums = np.zeros((2, count, k))
        if start is not None:
            self._vectors[..., self._columns] = start * problem.penalised
            self._offsets += start[:, -1] * problem.free_intercept
        self._state = np.stack([np.ones(count), (self._vectors**2).sum(axis=(1, 2)), np.zeros(count)])

    def advance(self, steps: int) -> "Chains":
        """Take so many more steps. How a run is divided among calls does not change it."""
        self._run(steps, np.empty((0, *self._vectors.shape)))
        return self

    def walk(self, steps: int) -> Floats:
        """Advance, and return the iterate before each step: shape (steps, chains, k, width)."""
        path = np.empty((steps, *self._vectors.shape))
        self._run(steps, path)
        return path.take(self._columns, axis=-1)

    @property
    def last(self) -> Floats:
        """w_{T+1} of each chain, shape (chains, k, width)."""
        return self._models(self._state[0, :, None, None] * self._vectors, self._offsets)

    @property
    def average(self) -> Floats:
        """The average of w_1 to w_T, weighted by their step sizes."""
        if not (self._average and self.steps):
            raise ValueError("An average needs average=True and at least one step.")
        sums = self._sums + self._state[2, :, None, None] * self._vectors
        return self._models(sums, self._offset_sums) / self._step_sum

    def _models(self, penalised: Floats, offsets: Floats) -> Floats:
        penalised[..., -1] += offsets
        return penalised.take(self._columns, axis=-1)

    def _run(self, steps: int, path: Floats) -> None:
        problem, count = self.problem, len(self._sequences)
        batch = max(4096, _BATCH // count)
        picks = np.empty(
            (count, min(batch, steps) + 8), np.int64
        )  # The 8 keeps the chains' cache sets apart.
        work = np.empty((6, problem.loss.n_scores, count))
        constant = float(problem.rows.intercept and problem.penalize_intercept)
        matrix = self._pool.matrix
        stored = matrix[0] if problem.rows.sparse else matrix.reshape(-1)
        for done in range(0, steps, batch):
            size = min(batch, steps - done)
            for sampler, sequence, out in zip(self._samplers, self._sequences, picks, strict=True):
                sampler.fill(sequence, self.steps, out[:size])
            etas = self.schedule(np.arange(self.steps + 1.0, self.steps + size + 1))
            _take_steps(
                matrix, stored, self._pool.targets, picks, etas, *problem.loss.compiled,
                float(problem.alpha), self.ball, constant, problem.free_intercept, self._average,
                self._vectors, self._offsets, self._sums, self._offset_sums, self._state, work, path[done:],
            )  # fmt: skip
            self.steps += size
            self._step_sum += float(etas.sum())
