"""Where arrays live. Algorithms are written once, over the few primitives of a Device."""

from functools import cache
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from geogmrf.kernels import recycling
from geogmrf.kernels.cpu import Cpu
from geogmrf.kernels.cuda import Cuda

Batch: TypeAlias = Any
"""A contiguous NumPy or CuPy array of shape (nodes, batch), in float32 or float64."""


class Device(Protocol):
    name: str
    xp: Any
    """The array module: NumPy or CuPy."""
    longest_row: int | None
    """The most entries that a row of a sparse matrix should have, where one thread would hold up the rest."""

    def put(self, array: NDArray[Any]) -> Any:
        """A contiguous array on this device."""

    def get(self, array: Any) -> NDArray[Any]: ...

    def cholesky(self, matrices: Any) -> Any:
        """The lower factors of dense matrices. Raises ``LinAlgError`` unless all are positive definite."""

    def csr(
        self, indptr: Any, indices: Any, data: Any, x: Batch, factor: float, base: Any, out: Batch
    ) -> None:
        """``out = matrix @ x + factor * base``, where ``base`` may be None. ``out`` overlaps no input."""

    def stencil(self, taps: Any, x: Batch, out: Batch) -> None:
        """A 3x3 filter with nine ``taps`` for each raster row. The outermost cells are not written."""

    def blend(self, out: Batch, keep: float, factor: float, scale: Any, x: Batch) -> None:
        """``out = keep * out + factor * scale[:, None] * x``. ``out`` is not read when ``keep`` is 0."""

    def dot(self, left: Batch, right: Batch) -> float:
        """The sum of all products, in float64."""

    def row_dots(self, left: Batch, right: Batch) -> Any:
        """The sum of the products in each row."""


CPU = Cpu()


@cache
def gpu() -> Device:
    """Raises ValueError where there is none."""
    return Cuda()


def device_named(name: str) -> Device:
    if name not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'cpu' or 'cuda', not {name!r}.")
    return CPU if name == "cpu" else gpu()


def device_of(array: Any) -> Device:
    return CPU if isinstance(array, np.ndarray) else gpu()


class Resident:
    """A host array, copied once to each device and precision that uses it."""

    def __init__(self, host: NDArray[Any]) -> None:
        self.host = host
        self._copies: dict[tuple[str, DTypeLike], Any] = {}

    def like(self, batch: Batch) -> Any:
        """On the device of ``batch``, and if it holds floats, in its precision."""
        device = device_of(batch)
        dtype = batch.dtype if self.host.dtype.kind == "f" else self.host.dtype
        if (device.name, dtype) not in self._copies:
            self._copies[device.name, dtype] = device.put(self.host.astype(dtype, copy=False))
        return self._copies[device.name, dtype]


def empty_rows(batch: Batch, n_rows: int | None = None) -> Batch:
    empty = recycling.empty if device_of(batch) is CPU else device_of(batch).xp.empty
    return empty((len(batch) if n_rows is None else n_rows, batch.shape[1]), batch.dtype)


def blend(out: Batch, keep: float, factor: float, x: Batch, scale: Resident | None = None) -> Batch:
    """Set ``out`` to ``keep * out + factor * scale * x``, with one scale for each node, and return it."""
    device_of(x).blend(out, keep, factor, None if scale is None else scale.like(x), x)
    return out


def copied(x: Batch) -> Batch:
    return blend(empty_rows(x), 0, 1, x)


def dot(left: Batch, right: Batch) -> float:
    return device_of(left).dot(left, right)
