"""A raster, or a stack of rasters, as rows on a lattice."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geogmrf.io.cleaning import checked_noise, refuse_empty, refuse_sentinels
from geogmrf.io.graph import Graph
from geogmrf.io.rasters.cells import cell_at, cell_position, covered_areas
from geogmrf.io.rasters.domain import read_domain
from geogmrf.io.rasters.reading import RasterReading, refuse_empty_covariate
from geogmrf.io.stacks import Stacked, numbered
from geogmrf.model.observations import Observations

if TYPE_CHECKING:
    from pyproj import CRS
    from shapely import Geometry


class RasterSource(RasterReading, Stacked):
    """Each slice has a row for every cell of the canonical grid, which is NaN outside the domain."""

    def __init__(
        self,
        raster: xr.DataArray,
        *,
        graph: Graph | None = None,
        covariates: Any = None,
        domain: Any = None,
        noise_std: Any = None,
    ) -> None:
        super().__init__(raster, load=True)
        inside = None if domain is None else read_domain(domain, self.raster, self.geometry)
        if (own := self.graph_domain(graph)) is not None:
            inside = own if inside is None else inside & own
        self.geometry = replace(self.geometry, grid=replace(self.geometry.grid, domain=inside))
        n_cells, n_slices = self.geometry.grid.n_cells, self.n_slices
        self.graph = Graph.from_grid(self.geometry.grid, self.geometry.coords)
        canonical = self.geometry.to_canonical(self.raster)
        self.stack = numbered(canonical.isel(dict.fromkeys(canonical.dims[-2:], 0)))

        inside = np.ones(n_cells, bool) if inside is None else inside.ravel()
        values = np.where(inside, self._rows(canonical), np.nan)
        refuse_empty(values, self.label)
        refuse_sentinels(values, self.label, self.storage)

        named, noise = self.companions(covariates, noise_std)
        self.covariate_names = tuple(named)
        columns = [self._covariate_rows(name, array, inside) for name, array in named.items()]
        noises = checked_noise(self._rows(noise)) if isinstance(noise, xr.DataArray) else [noise] * n_slices
        self.slices = [
            Observations(
                values[i],
                covariates=np.column_stack([column[i] for column in columns]) if columns else None,
                noise_std=noises[i],
            )
            for i in range(n_slices)
        ]

    def rows(self, array: xr.DataArray) -> NDArray[np.float64]:
        """An array laid out as the raster is, as (slices, rows)."""
        return self._rows(self.geometry.to_canonical(array))

    def _rows(self, canonical: xr.DataArray) -> NDArray[np.float64]:
        sizes = dict(self.stack.sizes) | dict(zip(canonical.dims[-2:], self.geometry.grid.shape, strict=True))
        return canonical.variable.astype(np.float64).set_dims(sizes).values.reshape(self.stack.size, -1)

    def _covariate_rows(
        self, name: str, array: xr.DataArray, inside: NDArray[np.bool_]
    ) -> NDArray[np.float64]:
        rows = np.where(inside, self._rows(array), np.nan)
        refuse_sentinels(rows, f"The covariate {name!r}")
        refuse_empty_covariate(name, not np.isnan(rows).all())
        return rows if np.isnan(rows[:, inside]).any() else np.where(inside, rows, np.nanmean(rows))

    @property
    def crs(self) -> "CRS | None":
        return self.geometry.place_crs

    def _narrow(self, indexers: Mapping[str, Any], numbers: list[int]) -> None:
        self.raster, self.n_slices = self.raster.isel(indexers), len(numbers)

    def wrap(self, variables: Mapping[str, NDArray[Any]]) -> xr.Dataset:
        return self.labelled(variables)

    def locate(self, place: Any) -> int:
        position = np.ravel((place.x, place.y) if hasattr(place, "geom_type") else place)
        if position.shape != (2,) or position.dtype.kind not in "iuf":
            raise ValueError(f"A place on a raster is a pair (x, y), not {place!r}.")
        node, domain = cell_at(self.geometry, *position.tolist()), self.geometry.grid.domain
        if domain is not None and not domain.flat[node]:
            raise ValueError(f"The place {place} is outside the domain. Choose one inside it.")
        return node

    def place(self, row: int) -> tuple[float, float]:
        return cell_position(self.geometry, row)

    def areas(self, region: "Geometry | None") -> NDArray[np.float64]:
        return covered_areas(self.geometry, region)
