"""Choose observations to hide, in blocks shaped like the data's own gaps."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components

from geogmrf.geometry.grid import Grid
from geogmrf.io.graph import Graph
from geogmrf.model.observations import Observations
from geogmrf.samples import cloud_mask

Mask = NDArray[np.bool_]

# Hiding more would score the fill on data much sparser than the user's.
HIDDEN_SHARE = 0.2
_SHIFTS_TRIED = 20


def hidden_rows(graph: Graph, slices: Sequence[Observations], rng: np.random.Generator) -> list[Mask]:
    """For each slice, the observed rows to hide. A slice with two or more has some hidden and some kept."""
    observed = [~np.isnan(one.values) for one in slices]
    if graph.grid is not None and slices[0].nodes is None:
        patterns = _gap_patterns(graph.grid, observed, rng)
        chosen = [_moved_gaps(known.reshape(graph.grid.shape), patterns, rng).ravel() for known in observed]
    else:
        chosen = [_neighbourhoods(graph, one, rng) for one in slices]
    return [
        hidden if 0 < hidden.sum() < known.sum() else _scattered(known, rng)
        for hidden, known in zip(chosen, observed, strict=True)
    ]


def _scattered(observed: Mask, rng: np.random.Generator) -> Mask:
    rows, hidden = np.flatnonzero(observed), np.zeros_like(observed)
    if rows.size > 1:
        hidden[rng.choice(rows, int(np.ceil(HIDDEN_SHARE * rows.size)), replace=False)] = True
    return hidden


def _gap_patterns(grid: Grid, observed: Sequence[Mask], rng: np.random.Generator) -> list[Mask]:
    inside = True if grid.domain is None else grid.domain
    gaps = [~known.reshape(grid.shape) & inside for known in observed if known.any()]
    clouds = grid.shape, HIDDEN_SHARE, max(grid.shape) / 20, int(rng.integers(2**31))
    return [gap for gap in gaps if gap.any()] or [cloud_mask(*clouds)]


def _moved_gaps(observed: Mask, patterns: Sequence[Mask], rng: np.random.Generator) -> Mask:
    """Lay one slice's gaps on the observations, somewhere else. Few gaps are laid several times."""
    hidden = np.zeros_like(observed)
    pattern = patterns[int(rng.integers(len(patterns)))]
    for _ in range(_SHIFTS_TRIED):
        hidden |= observed & np.roll(pattern, rng.integers(observed.shape), axis=(0, 1))
        if hidden.sum() >= HIDDEN_SHARE / 4 * observed.sum():
            break
    if hidden.sum() <= HIDDEN_SHARE * observed.sum():
        return hidden
    return _some_tiles(hidden, pattern, HIDDEN_SHARE * observed.sum(), rng)


def _some_tiles(hidden: Mask, pattern: Mask, wanted: float, rng: np.random.Generator) -> Mask:
    """Keep the hidden cells in random tiles, which are large enough to hold typical gaps whole."""
    depth = ndimage.distance_transform_cdt(pattern)[pattern].mean()
    side = int(np.clip(12 * depth, 1, max(np.sqrt(hidden.size) / 4, 1)))
    rows, columns = ((np.arange(size) + rng.integers(side)) // side for size in hidden.shape)
    ranks = rng.permutation((rows[-1] + 1) * (columns[-1] + 1)).reshape(rows[-1] + 1, -1)[
        np.ix_(rows, columns)
    ]
    return hidden & (ranks <= np.partition(ranks[hidden], int(wanted))[int(wanted)])


def _neighbourhoods(graph: Graph, observations: Observations, rng: np.random.Generator) -> Mask:
    """Connected sets of nodes, with the sizes of the data's connected gaps."""
    observed, nodes = ~np.isnan(observations.values), observations.row_nodes
    has_data = np.bincount(nodes[observed], minlength=graph.n_nodes) > 0
    if graph.grid is not None or has_data.all():
        return _scattered(observed, rng)
    adjacency = graph.adjacency()
    sizes = np.bincount(connected_components(adjacency[~has_data][:, ~has_data], directed=False)[1])
    # Scattered gaps join into one sprawling component when they are many. What tells a block from
    # scatter is how many of a gap's neighbours have data, so blocks grow only as far as gaps cluster.
    share_known = (adjacency @ has_data)[~has_data].sum() / max(adjacency[~has_data].sum(), 1e-300)
    if share_known > 0.75 * has_data.mean():
        return _scattered(observed, rng)
    hidden, remaining = np.zeros_like(has_data), int(np.ceil(HIDDEN_SHARE * has_data.sum()))
    for start in rng.permutation(np.flatnonzero(has_data)):
        if remaining <= 0:
            break
        block = _nearest(adjacency, start, min(rng.choice(sizes), remaining))
        remaining -= int((has_data[block] & ~hidden[block]).sum())
        hidden[block] = True
    return observed & hidden[nodes]


def _nearest(adjacency: sparse.csr_array, start: int, size: int) -> list[int]:
    block, seen = [start], {start}
    for node in block:
        if len(block) >= size:
            break
        neighbours = adjacency.indices[adjacency.indptr[node] : adjacency.indptr[node + 1]].tolist()
        block += [neighbour for neighbour in neighbours if neighbour not in seen]
        seen.update(neighbours)
    return block[:size]
