"""White noise that depends on where it is, so that neighbouring tiles make the same draws."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geogmrf.kernels.device import Device

Integers = NDArray[np.integer]

# Noise is made for whole squares of this side, each from a seed of its own.
SQUARE = 32
# Levels take the streams from 0 up.
MEASUREMENT_STREAM, TREND_STREAM = 100, 101


class Sites(NamedTuple):
    """For each of some rows of noise, the positions of one stream whose noise it sums."""

    stream: int
    rows: Integers
    columns: Integers
    """Like ``rows``, of shape (rows of noise, positions), and not negative."""
    ranks: Integers | int = 0
    """Tells apart nodes that share a position."""


class PlacedNoise:
    def __init__(self, parts: Sequence[Sites]) -> None:
        self._squares: list[tuple[int, int]] = []
        entries = []
        for stream, rows, columns, ranks in parts:
            rows, columns = rows.astype(np.int64), columns.astype(np.int64)
            squares, numbers = np.unique(
                (ranks << 48) + (rows // SQUARE << 24) + columns // SQUARE, return_inverse=True
            )
            entries.append(
                ((len(self._squares) + numbers.reshape(rows.shape)) * SQUARE + rows % SQUARE) * SQUARE
                + columns % SQUARE
            )
            self._squares += [(stream, square) for square in squares.tolist()]
        counts = np.concatenate([np.full(len(own), own.shape[1]) for own in entries])
        weights = np.repeat(counts**-0.5, counts).astype(np.float32)
        arrays = weights, np.concatenate([own.ravel() for own in entries]), np.append(0, counts.cumsum())
        self._sums = sparse.csr_array(arrays, (counts.size, len(self._squares) * SQUARE**2))

    def draw(self, key: int, width: int) -> NDArray[np.float32]:
        white = np.empty((len(self._squares), SQUARE**2, width), np.float32)
        bits = np.random.SFC64(0)
        random, state = np.random.Generator(bits), bits.state
        for square, out in zip(self._squares, white, strict=True):
            # Seeding a new generator for each square would take half as long as filling it.
            seed = blake2b(np.array([key, *square], np.uint64).tobytes(), digest_size=32).digest()
            state["state"]["state"] = np.frombuffer(seed, np.uint64)
            bits.state = state
            random.standard_normal(dtype=np.float32, out=out)
        return self._sums @ white.reshape(-1, width)


class PlacedRandom:
    """Stands in for a generator that is asked for each kind of noise in turn."""

    def __init__(self, kinds: Sequence[PlacedNoise], key: int, device: Device) -> None:
        self._kinds, self._key, self._device = iter(kinds), key, device

    def standard_normal(self, shape: tuple[int, int], dtype: Any) -> Any:
        return self._device.put(
            next(self._kinds).draw(self._key, shape[1]).reshape(shape).astype(dtype, copy=False)
        )
