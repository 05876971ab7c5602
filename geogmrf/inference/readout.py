"""How the rows of some observations read a prior's finest field, and with what noise."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geogmrf.inference.area_solver import Areas
from geogmrf.kernels.device import Batch, device_of
from geogmrf.kernels.sparse import Sparse
from geogmrf.model.observations import Observations
from geogmrf.model.parameters import Model
from geogmrf.model.prior import Prior
from geogmrf.model.raster_prior import relative_cell_size
from geogmrf.model.spectrum import Spectrum

Floats = NDArray[np.float64]

# A station's sub-cell variance is at least this share of the model's, which a constant field would lack.
LEAST_CURVATURE = 1e-12
# Times the prior's precision for waves of twice an area's width. It sets only the solver's speed.
STIFFNESS = 2.0


class Readout:
    """The matrix H. Most rows pick one node, and those with footprints take weighted means."""

    def __init__(self, model: Model, prior: Prior, observations: Observations) -> None:
        self._model, self._prior, self._footprints = model, prior, observations.footprints
        self._device = device = device_of(prior.levels[0].layers[0][1])
        nodes = slice(None) if observations.nodes is None else observations.nodes
        self.cells = prior.cells[nodes]
        """For each row, its node in the finest field."""
        self.rows, self.weights = np.zeros(0, np.int64), sparse.csr_array((0, prior.n_fine))
        """Those with footprints, and their part of H."""
        factors: Any = 1.0 if prior.noise_factors is None else prior.noise_factors[nodes]
        known = np.nan if observations.noise_std is None else observations.noise_std
        known = _with_nugget(observations, model.noise_std * factors) if observations.are_areas else known
        noise = np.where(np.isnan(known), model.noise_std * factors, known)
        self.noise_std: Floats = np.broadcast_to(noise, self.cells.shape)
        if (footprints := self._footprints) is not None:
            self.rows, own = footprints.rows, footprints.weights
            arrays = own.data, prior.cells[own.indices], own.indptr
            self.weights = sparse.csr_array(arrays, (self.rows.size, prior.n_fine))
            height, widths = relative_cell_size(footprints.grid, model)
            self._cell_area = height * float(np.median(widths))
            self._spectrum = Spectrum(model, height, self._cell_area / height)
            curvature = max(self._spectrum.curvature, LEAST_CURVATURE) * model.scale**2
            self.noise_std = self.noise_std * np.sqrt(observations.noise_shares)
            subcell = (
                np.sqrt(footprints.subcell * curvature)
                * np.broadcast_to(factors, self.cells.shape)[self.rows]
            )
            added = np.hypot(subcell, footprints.contradictions(observations.values))
            self.noise_std[self.rows] = np.hypot(self.noise_std[self.rows], added)
        self.means = Sparse.of(self.weights, device) if self.rows.size else None
        """``weights`` on the device."""

    def of(self, x: Batch) -> Floats:
        """H x, on the host."""
        rows = self._device.get(x[self._device.put(self.cells)])
        if self.means is not None:
            rows[self.rows] = self._device.get(self.means.times(x[: self.means.n_columns]))
        return rows

    def transposed(self, columns: Floats, size: int) -> Batch:
        """H' times ``columns``, which are overwritten, as vectors of that ``size``."""
        device, own = self._device, columns[self.rows]
        columns[self.rows] = 0
        out = Sparse.picking(device.put(self.cells), size).T @ device.put(columns)
        if self.means is not None:
            out[: self.means.n_columns] += self.means.T @ device.put(own)
        return out

    def variances(self, estimate: Floats) -> Floats:
        """Of each row, from those of the nodes and then of the footprints.

        If the latter are lacking, as in a stack, the errors within a footprint are taken to go together.
        """
        rows, (nodes, own) = estimate[self.cells], np.split(estimate, [self._prior.n_fine])
        if self.rows.size:
            rows[self.rows] = own if own.size else (self.weights @ np.sqrt(nodes)) ** 2
        return rows

    def areas(self, chosen: NDArray[np.integer], values: Floats) -> Areas:
        """Some of the footprints, with their standardised ``values``."""
        matrix, finest = self.weights[chosen], self._prior.levels[0].layers[-1][1]
        n_cells = 1 / matrix.power(2).sum(axis=1)
        # The last layer's scale holds the local roughness, and a slice's coupling to the others.
        local = 1 / (matrix @ self._device.get(finest) ** -2 * self._cell_area**-1)
        stiffness = STIFFNESS * local * n_cells / self._spectrum.at(np.pi / np.sqrt(n_cells))
        return Areas(matrix, values, (self.noise_std[self.rows[chosen]] / self._model.scale) ** 2, stiffness)


def _with_nugget(observations: Observations, nugget: Floats) -> Floats:
    """Each row's noise. An area's rows share its nugget, so each takes it over its share of their weight."""
    known, nodes, is_seen = (
        np.nan_to_num(observations.row_noise),
        observations.row_nodes,
        ~np.isnan(observations.values),
    )
    weights = np.maximum(known, 1e-50) ** -2
    shares = weights / np.maximum(np.bincount(nodes, weights * is_seen)[nodes], weights)
    return np.hypot(known, nugget / np.sqrt(np.where(is_seen, shares, 1)))
