"""Measurements of a raster's field that are no single cell: stations between cells, and areas."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geogmrf.geometry.grid import Grid

Floats = NDArray[np.float64]

# Contradictions are what so many rounds of ridge regression leave, with this share as the ridge.
RIDGE, RIDGE_ROUNDS = 0.02, 4


@dataclass(frozen=True, eq=False)
class Footprints:
    """Rows of the observation matrix H. Every array has an entry for each of them."""

    grid: Grid
    rows: NDArray[np.int64]
    """Among the observations."""
    weights: sparse.csr_array
    """Of shape (footprints, nodes). Each row sums to 1."""
    is_area: NDArray[np.bool_]
    subcell: Floats
    """The variance of what cells cannot show, as a share of that of the field's second differences."""
    noise_share: Floats
    """Of the model's noise variance. The mean over an area that the cells resolve has none."""
    overlap: Floats
    """The share of an area that lies in others too."""

    def some(self, chosen: NDArray[np.integer], rows: NDArray[np.int64]) -> "Footprints":
        own = self.is_area[chosen], self.subcell[chosen], self.noise_share[chosen], self.overlap[chosen]
        return Footprints(self.grid, rows, self.weights[chosen], *own)

    def repeated(self, count: int, n_rows: int) -> "Footprints":
        """For so many slices side by side, each with ``n_rows``."""
        rows = np.add.outer(n_rows * np.arange(count), self.rows).ravel()
        copies = self.some(np.tile(np.arange(self.rows.size), count), rows)
        return replace(copies, weights=sparse.block_diag([self.weights] * count, format="csr"))

    def contradictions(self, values: Floats) -> Floats:
        """How far each area's value is from what overlapping ones allow, unless slivers take up the rest.

        That counts as noise. The larger area gives way, as a state does to its counties.
        """
        from scipy.sparse.linalg import splu

        found, values = np.zeros(self.rows.size), values[self.rows]
        own = np.flatnonzero((self.overlap > 0) & (self.subcell == 0) & ~np.isnan(values))
        if own.size < 2:
            return found
        gram = (self.weights[own] @ self.weights[own].T).tocsr()
        ridge = RIDGE * np.minimum.reduceat(gram.diagonal()[gram.indices], gram.indptr[:-1])
        factor, left = splu((gram + sparse.diags_array(ridge)).tocsc()), values[own] - values[own].mean()
        for _ in range(RIDGE_ROUNDS):
            left = ridge * factor.solve(left)
        found[own] = np.abs(left)
        return found

    def moments(self, nodes: NDArray[np.int64]) -> tuple[Floats, Floats]:
        """The weights' mean (row, column) offset from ``nodes``, and an area's variance about that."""
        entries, width = self.weights.tocoo(), self.grid.shape[1]
        steps = np.subtract(np.divmod(entries.col, width), np.divmod(nodes[entries.row], width))
        if self.grid.wraps:
            steps[1] = (steps[1] + width // 2) % width - width // 2
        means, squares = (
            np.column_stack(
                [np.bincount(entries.row, entries.data * own**power, nodes.size) for own in steps]
            )
            for power in (1, 2)
        )
        return means.astype(np.float64), np.maximum(squares - means**2, 0) * self.is_area[:, None]
