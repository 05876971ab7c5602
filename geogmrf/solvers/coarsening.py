"""The multigrid hierarchy of a multi-level field: halve the finest levels, and carry the others along."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geogmrf.kernels.sparse import compact
from geogmrf.solvers.multigrid import Coarsening

# A coarse function is left out where data hold more than the rest of this share of it.
MIN_FREEDOM = 0.2


def coarsenings(
    transfers: Sequence[sparse.csr_array], depths: Sequence[int], n_carried: int, freedom: NDArray[np.float64]
) -> Iterator[Coarsening]:
    """The steps for a finest field, one field on each lattice in ``depths``, then ``n_carried`` unknowns.

    ``transfers[d]`` interpolates from lattice d + 1 to lattice d. ``freedom`` is 1 in gaps, and falls to
    0 where data pin the finest field, so coarse work is done only where it is needed.
    """
    sizes = [freedom.size, *(transfer.shape[1] for transfer in transfers)]
    fields = [(0, np.arange(freedom.size)), *((depth, np.arange(sizes[depth])) for depth in depths)]
    present = np.ones(freedom.size)
    for depth, transfer in enumerate(transfers):
        blocks = []
        for number, (own_depth, nodes) in enumerate(fields):
            if own_depth > depth:
                blocks.append(sparse.eye_array(nodes.size, format="csr"))
                continue
            if number == 0:
                rows = _scaled_rows(transfer, freedom) if depth == 0 else transfer[nodes]
                freedom, present = freedom @ transfer, present @ transfer
                kept = np.flatnonzero((freedom > MIN_FREEDOM * present) & (rows.sum(axis=0) > 0))
            else:
                rows = transfer[nodes]
                kept = np.flatnonzero(rows.sum(axis=0) > 0)
            blocks.append(rows[:, kept])
            fields[number] = depth + 1, kept
        step = _block_diagonal([*blocks, sparse.eye_array(n_carried, format="csr")])
        leading = [nodes for own_depth, nodes in fields if own_depth == depth + 1]
        places = np.concatenate(leading)
        alone = sizes[depth + 1] + np.arange(step.shape[1] - places.size)
        groups = np.concatenate([places, alone]) if len(leading) > 1 else None
        yield Coarsening(step, places.size if depth + 1 < len(transfers) else None, groups)


def _scaled_rows(matrix: sparse.csr_array, scale: NDArray[np.float64]) -> sparse.csr_array:
    scaled = matrix.copy()
    scaled.data *= np.repeat(scale, np.diff(matrix.indptr))
    scaled.eliminate_zeros()
    return scaled


def _block_diagonal(blocks: Sequence[sparse.csr_array]) -> sparse.csr_array:
    """SciPy's block_diag goes through coordinates, which is several times slower."""
    starts = np.cumsum([0, *(block.shape[1] for block in blocks)]).tolist()
    shifted = [
        sparse.csr_array((block.data, block.indices + start, block.indptr), (block.shape[0], starts[-1]))
        for block, start in zip(blocks, starts, strict=False)
    ]
    return compact(sparse.vstack(shifted, format="csr"))
