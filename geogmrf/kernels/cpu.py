"""The primitives of every solver, in Numba. Arrays are contiguous, with the batch on the last axis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geogmrf.kernels.jit import kernel
from geogmrf.kernels.lanes import add_product, lanes_for, store, zeros
from geogmrf.kernels.threads import map_ranges

Array = NDArray[Any]


@kernel
def _csr_rows(
    indptr: Array,
    indices: Array,
    data: Array,
    x: Array,
    factor: float,
    base: Array,
    out: Array,
    lanes: tuple[int, ...],
    start: int,
    stop: int,
) -> None:
    batch, width = x.shape[1], len(lanes)
    for row in range(start, stop):
        run = 0
        while run < batch:
            lane = min(run, batch - width)  # The last run may overlap the one before.
            total = zeros(x, lanes)
            if base.size:
                total = add_product(total, factor, base, row * batch + lane)
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                total = add_product(total, data[entry], x, indices[entry] * batch + lane)
            store(out, row * batch + lane, total)
            run += width


@kernel
def _stencil_rows(taps: Array, x: Array, batch: int, out: Array, start: int, stop: int) -> None:
    one, two = np.uint64(batch), np.uint64(2 * batch)
    for row in range(max(start, 1), min(stop, x.shape[0] - 1)):
        below, level, above, target = x[row - 1], x[row], x[row + 1], out[row]
        a, b, c, d, e, f, g, h, i = taps[row]
        for j in range(np.uint64(max(x.shape[1] - 2 * batch, 0))):
            target[j + one] = (
                (a * below[j] + b * below[j + one] + c * below[j + two])
                + (d * level[j] + e * level[j + one] + f * level[j + two])
                + (g * above[j] + h * above[j + one] + i * above[j + two])
            )


@kernel
def _blend_rows(
    out: Array,
    keep: float,
    factor: float,
    scale: Array,
    x: Array,
    lanes: tuple[int, ...],
    start: int,
    stop: int,
) -> None:
    batch = x.shape[1]
    for row in range(np.uint64(start), np.uint64(stop)):
        weight = factor * scale[row] if scale.size else factor
        offset = np.int64(row) * batch
        end = offset + batch
        while offset < end:
            total = add_product(zeros(x, lanes), weight, x, offset)
            store(out, offset, add_product(total, keep, out, offset) if keep else total)
            offset += len(lanes)


@kernel
def _blend_flat(out: Array, keep: float, factor: float, scale: Array, x: Array) -> None:
    for i in range(x.size):
        added = factor * scale[i] * x[i] if scale.size else factor * x[i]
        out[i] = keep * out[i] + added if keep else added


@kernel
def _dot(left: Array, right: Array) -> float:
    total = 0.0
    for i in range(left.size):
        total += np.float64(left[i]) * right[i]
    return total


class Cpu:
    """NumPy arrays, and kernels on all cores."""

    name = "cpu"
    xp: Any = np
    longest_row: int | None = None

    def put(self, array: Array) -> Any:
        return np.ascontiguousarray(array)

    def get(self, array: Any) -> Array:
        return array

    def cholesky(self, matrices: Any) -> Any:
        return np.linalg.cholesky(matrices)

    def row_dots(self, left: Any, right: Any) -> Any:
        return np.einsum("ij,ij->i", left, right)

    def csr(self, indptr: Any, indices: Any, data: Any, x: Any, factor: float, base: Any, out: Any) -> None:
        base, lanes = out[:0] if base is None else base, lanes_for(x.shape[1])
        arguments = indptr, indices, data, x, x.dtype.type(factor), base, out, lanes
        work = (data.size + len(out)) * (1 + x.shape[1] // 4)
        map_ranges(lambda start, stop: _csr_rows(*arguments, start, stop), len(out), work)

    def stencil(self, taps: Any, x: Any, out: Any) -> None:
        arguments = taps, x.reshape(len(taps), -1), x.shape[1], out.reshape(len(taps), -1)
        map_ranges(lambda start, stop: _stencil_rows(*arguments, start, stop), len(taps), x.size)

    def blend(self, out: Any, keep: float, factor: float, scale: Any, x: Any) -> None:
        keep, factor = x.dtype.type(keep), x.dtype.type(factor)
        is_flat = scale is None or x.shape[1] == 1
        scale = np.empty(0, x.dtype) if scale is None else scale

        def blend_part(start: int, stop: int) -> None:
            if is_flat:
                _blend_flat(out[start:stop].ravel(), keep, factor, scale[start:stop], x[start:stop].ravel())
            else:
                _blend_rows(out, keep, factor, scale, x, lanes_for(x.shape[1], exact=True), start, stop)

        map_ranges(blend_part, len(x), x.size // 2)

    def dot(self, left: Any, right: Any) -> float:
        left, right = left.ravel(), right.ravel()
        return sum(
            map_ranges(
                lambda start, stop: _dot(left[start:stop], right[start:stop]), left.size, left.size // 2
            )
        )
