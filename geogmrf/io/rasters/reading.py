"""The reading of a raster that is the same in memory and in chunks. Lazy on Dask arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geogmrf.io.cleaning import Storage, clean
from geogmrf.io.edits import loaded
from geogmrf.io.graph import Graph
from geogmrf.io.memory import refuse_too_large
from geogmrf.io.quantities import refuse_without_average
from geogmrf.io.rasters.companions import raster_covariates, raster_noise
from geogmrf.io.rasters.geometry import RasterGeometry, read_geometry
from geogmrf.io.rasters.masks import unmasked_cells
from geogmrf.io.rasters.result import raster_result


class RasterReading:
    """A raster with its gaps as NaN, its geometry, and the way to a result."""

    def __init__(self, raster: xr.DataArray, *, load: bool) -> None:
        self.label = "The raster" if raster.name is None else f"The raster {raster.name!r}"
        refuse_without_average(raster, self.label)
        self.geometry: RasterGeometry = read_geometry(raster)
        self.n_slices = raster.size // (self.geometry.y.cells.size * self.geometry.x.cells.size)
        if load:
            refuse_too_large(self.geometry.grid.n_cells, self.n_slices)
            raster = loaded(raster)
        shown = unmasked_cells(raster, self.label)
        self.storage, self.raster = Storage.of(raster, shown is not None), clean(raster, self.label)
        if isinstance(shown, xr.Variable):
            self.raster.data = self.raster.variable.where(shown).transpose(*raster.dims).data
        if load:  # A posterior may outlive later changes to the user's array.
            self.raster = self.raster.copy()

    def companions(
        self, covariates: Any, noise_std: Any
    ) -> tuple[dict[str, xr.DataArray], float | xr.DataArray | None]:
        """The covariates by name, and the known noise, in the canonical layout."""
        named = raster_covariates(covariates, self.raster, self.geometry)
        return named, raster_noise(noise_std, self.raster, self.geometry)

    def graph_domain(self, graph: Graph | None) -> NDArray[np.bool_] | None:
        """The domain inside a graph from ``Graph.from_raster``."""
        if graph is None:
            return None
        if not isinstance(graph, Graph) or graph.grid is None or graph.grid.shape != self.geometry.grid.shape:
            raise ValueError(
                "graph= is not the lattice of this raster. Leave it out, or pass one-dimensional values, "
                "one for each of its nodes."
            )
        return graph.grid.domain

    def labelled(self, variables: Mapping[str, Any], **reshaping: Any) -> xr.Dataset:
        """A result from arrays that hold the canonical cells of each slice in turn."""
        horizontal = dict(
            zip((self.geometry.y.dim, self.geometry.x.dim), self.geometry.grid.shape, strict=True)
        )
        sizes = {dim: size for dim, size in self.raster.sizes.items() if dim not in horizontal} | horizontal
        canonical = {
            name: xr.DataArray(array.reshape(tuple(sizes.values()), **reshaping), dims=list(sizes))
            for name, array in variables.items()
        }
        return raster_result(canonical, self.geometry, self.raster)


def refuse_empty_covariate(name: str, has_values: bool) -> None:
    if not has_values:
        raise ValueError(f"The covariate {name!r} has no value in the domain. Check it, or leave it out.")
