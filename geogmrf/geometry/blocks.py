"""Scattered places in compact blocks, each with its neighbours and a few at every doubling of distance."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

BLOCK_SIZE = 48
# How many places each scale gives to a block, and how many more to a square in a gap.
PER_SCALE, PER_SCALE_IN_GAP = 8, 16
# Neighbours are chosen on whole-numbered coordinates, so that the map's units cannot decide a tie.
_BITS, _SCALES = 30, 20
_BATCH = 64


class Block(NamedTuple):
    members: Integers
    """Ascending, so places of earlier blocks come first."""
    own: slice
    """Where the block's own places stand among the members."""

    @property
    def places(self) -> Integers:
        return self.members[self.own]

    def without_later(self) -> "Block":
        return Block(self.members[: self.own.stop], self.own)


class Blocks:
    """Places are numbered block by block, and from coarse to fine within each: number i is ``order[i]``.

    Up to ``most_in_one`` places are one block. Otherwise a block takes ``n_near`` neighbours of each place.
    ``growth`` multiplies the size of blocks and of their surroundings.
    """

    def __init__(self, coordinates: Floats, most_in_one: int, n_near: int, growth: int = 1) -> None:
        self._origin, self._n_near, self._growth = coordinates.min(axis=0), n_near * growth, growth
        self._unit = (np.ptp(coordinates, axis=0).max() or 1.0) / 2**_BITS
        cells = self.cells_of(coordinates)
        canonical = np.lexsort(cells.T)
        cells = cells[canonical]
        scales = _scales(cells)
        count = 1 if len(cells) <= most_in_one * growth**0.5 else -(-len(cells) // (BLOCK_SIZE * growth))
        # Multiples of the golden ratio shuffle each scale, so that any part of one is evenly spread.
        ranks = scales + np.arange(len(cells)) * (5**0.5 - 1) / 2 % 1
        parts = [part[np.argsort(ranks[part])] for part in _split(cells, np.arange(len(cells)), count)]
        order = np.concatenate(parts)
        self.order, self.cells, self.ranks = canonical[order], cells[order], ranks[order]
        self._starts = np.cumsum([0, *map(len, parts)])

    def __len__(self) -> int:
        return self._starts.size - 1

    def cells_of(self, coordinates: Floats) -> Floats:
        return np.round((coordinates - self._origin) / self._unit)

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.cells)

    @cached_property
    def _scale_trees(self) -> list[tuple[float, Integers, KDTree]]:
        """The side of each scale's squares, and its places."""
        scales = self.ranks.astype(np.int64)
        groups = {scale: np.flatnonzero(scales == scale) for scale in np.unique(scales).tolist()}
        return [(2.0 ** (_BITS - scale), own, KDTree(self.cells[own])) for scale, own in groups.items()]

    def nearest(self, cells: Floats, count: int) -> tuple[Floats, Integers]:
        """Distances in cells, and places, both of shape (cells, count or fewer)."""
        return _nearest(self.tree, cells, count)

    def blocks(self, numbers: Sequence[int] | Integers) -> Iterator[Block]:
        if len(self) == 1:
            yield Block(np.arange(len(self.cells)), slice(0, len(self.cells)))
            return
        for first in range(0, len(numbers), _BATCH):
            batch = np.asarray(numbers[first : first + _BATCH])
            finest = 0.7 * self._radii[batch] / self._growth**0.5
            far = self._at_all_scales(self._centres[batch], finest, PER_SCALE * self._growth)
            for start, stop, others in zip(self._starts[batch], self._starts[batch + 1], far, strict=True):
                near = self.nearest(self.cells[start:stop], self._n_near)[1]
                members = np.unique(np.concatenate([np.arange(start, stop), near.ravel(), others]))
                position = int(np.searchsorted(members, start))
                yield Block(members, slice(position, position + stop - start))

    def homes(self, cells: Floats) -> tuple[Integers, Floats]:
        """For positions: the block of the nearest place, or in a gap a square, numbered after the blocks.

        A square is about as wide as it is far from all places. Each is a row of its centre and its side.
        """
        if len(self) == 1:
            return np.zeros(len(cells), np.int64), np.zeros((0, cells.shape[1] + 1))
        distances, nearest = self.tree.query(cells)
        homes = np.searchsorted(self._starts, nearest, "right") - 1
        in_gap = np.flatnonzero(distances > self._radii[homes] / 2)
        sides = 2 ** np.ceil(np.log2(distances[in_gap]))[:, None]
        centres = (np.floor(cells[in_gap] / sides) + 0.5) * sides
        squares, numbers = np.unique(np.hstack([centres, sides]), axis=0, return_inverse=True)
        homes[in_gap] = len(self) + numbers.ravel()
        return homes, squares

    def around(self, squares: Floats) -> list[Integers]:
        """The places that tell about each square of ``homes``, on all its sides."""
        centres, sides = squares[:, :-1], squares[:, -1]
        far = self._at_all_scales(centres, sides / 16, PER_SCALE_IN_GAP + PER_SCALE * self._growth)
        return list(map(np.union1d, far, self.nearest(centres, BLOCK_SIZE * self._growth)[1]))

    def _at_all_scales(self, centres: Floats, finest: Floats, count: int) -> list[Integers]:
        """The nearest places of each scale whose squares are wider than ``finest``."""
        found = [np.full((len(centres), 0), -1)]
        for side, own, tree in self._scale_trees:
            if (is_needed := side > finest).any():
                found.append(np.where(is_needed[:, None], own[_nearest(tree, centres, count)[1]], -1))
        return [row[row >= 0] for row in np.hstack(found)]

    @cached_property
    def _centres(self) -> Floats:
        return np.add.reduceat(self.cells, self._starts[:-1]) // np.diff(self._starts)[:, None]

    @cached_property
    def _radii(self) -> Floats:
        squares = ((self.cells - np.repeat(self._centres, np.diff(self._starts), axis=0)) ** 2).sum(axis=1)
        return np.sqrt(2 * np.add.reduceat(squares, self._starts[:-1]) / np.diff(self._starts))


def with_earlier_neighbours(cells: Floats, start: int, count: int) -> Iterator[Integers]:
    """In batches, for each place from ``start`` on: the ``count`` nearest before it, and itself."""
    before = KDTree(cells[:start])
    while before.n < len(cells):
        both = KDTree(cells[: 3 * before.n // 2])
        for own in np.array_split(np.arange(before.n, both.n), both.n // 2**16 + 1):
            (sure, earlier), (distances, near) = (
                before.query(cells[own], count),
                both.query(cells[own], count),
            )
            distances[(near < before.n) | (near >= own[:, None])] = np.inf
            best = np.argsort(np.hstack([sure, distances]), kind="stable")[:, :count]
            yield np.column_stack([np.sort(np.take_along_axis(np.hstack([earlier, near]), best, 1)), own])
        before = both


def _nearest(tree: KDTree, cells: Floats, count: int) -> tuple[Floats, Integers]:
    return tree.query(cells, np.arange(1, min(count, tree.n) + 1))


def _scales(cells: Floats) -> Integers:
    """How often the map must be halved before each place is the first in its square, along Morton's curve."""
    axes = np.minimum(cells.T, 2**_BITS - 1).astype(np.int64) >> _BITS - _SCALES
    bits, n_axes = np.arange(_SCALES // 2), len(axes)
    spread = ((np.arange(2**bits.size)[:, None] >> bits & 1) << n_axes * bits).sum(axis=1)
    codes = spread[axes >> bits.size] << n_axes * bits.size | spread[axes % spread.size]
    order = np.argsort((codes << np.arange(n_axes)[:, None]).sum(axis=0), kind="stable")
    changed = np.bitwise_or.reduce(axes[:, order[1:]] ^ axes[:, order[:-1]])
    scales = np.zeros(len(cells), np.int64)
    scales[order[1:]] = _SCALES + 1 - np.frexp(changed)[1]
    return scales


def _split(cells: Floats, places: Integers, count: int) -> Iterator[Integers]:
    """Into ``count`` parts of equal size, by cuts across the longest side."""
    if count == 1:
        yield places
        return
    own = np.ascontiguousarray(cells[places].T)
    cut = len(places) * (count // 2) // count
    places = places[np.argsort(own[np.ptp(own, axis=1).argmax()], kind="stable")]
    yield from _split(cells, places[:cut], count // 2)
    yield from _split(cells, places[cut:], count - count // 2)
