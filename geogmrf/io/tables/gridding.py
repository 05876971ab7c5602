"""Measurements at points and over polygons, as rows on the lattice of a raster."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import shapely
import xarray as xr
from numpy.typing import NDArray
from scipy import sparse

from geogmrf.geometry.features import Features
from geogmrf.geometry.shapes import as_shapes
from geogmrf.io.graph import Graph
from geogmrf.io.rasters.result import raster_result
from geogmrf.io.rasters.source import RasterSource
from geogmrf.io.stacks import Stacked
from geogmrf.io.tables.columns import column_to_fill, numeric_column, required_geometry, table_noise
from geogmrf.io.tables.dates import read_dates, refuse_silent_pooling
from geogmrf.io.tables.grid_template import blank_raster
from geogmrf.io.tables.own_covariates import own_values, paired
from geogmrf.io.tables.placement import MIN_ON_LATTICE, Placement, cell_positions, placed
from geogmrf.io.tables.slots import Readings, Slots, refuse_too_long
from geogmrf.model.observations import Observations

if TYPE_CHECKING:
    from geopandas import GeoSeries
    from pyproj import CRS
    from shapely import Geometry

Floats = NDArray[np.float64]


class GriddedSource(Stacked):
    """A row for each cell of the raster, then one for each station or polygon, with its footprint."""

    def __init__(
        self,
        readings: Readings,
        name: Hashable | None,
        attributes: Mapping[Any, Any],
        *,
        grid: Any,
        covariates: Any = None,
        domain: Any = None,
    ) -> None:
        points, point_numbers, slice_numbers, values, noise, stack, _ = readings
        covariates, pairs = paired(covariates)
        blank, covariates = blank_raster(grid, points, covariates, domain)
        blank = _repeated(blank, stack).rename(name).assign_attrs(attributes)
        self._cells = RasterSource(blank, covariates=covariates, domain=domain)
        self.covariate_names, geometry = self._cells.covariate_names, self._cells.geometry
        self.stack = self._cells.stack
        features, numbers = _distinct_shapes(points, self.crs, geometry.spherical)
        readings = readings._replace(point_numbers=(point_numbers := numbers[point_numbers]))
        is_polygonal = shapely.get_dimensions(features.shapes) == 2
        is_used = has_value = ~np.isnan(values) & (point_numbers >= 0)
        covariates = None
        if self.covariate_names:
            covariates, is_covered = self._at_stations(readings, features, is_polygonal, name, pairs)
            is_used = has_value & is_covered
        placement = placed(
            features, geometry, np.bincount(point_numbers[is_used], minlength=is_polygonal.size) > 0
        )
        if self.covariate_names:  # A polygon's are those of its part on the raster.
            on_raster = placement.shapes.weights[:, placement.cell_nodes].sum(axis=1) >= MIN_ON_LATTICE
            is_used = is_used & (on_raster | ~placement.shapes.is_area)[point_numbers]
        lattice, is_used = placement.lattice, is_used & (placement.nodes >= 0)[point_numbers]
        self.graph = Graph.from_grid(lattice, geometry.coords if lattice is geometry.grid else None)
        n_used, n_shapes = (np.unique(point_numbers[each]).size for each in (is_used, has_value))
        _report_unused(n_used, n_shapes, name, is_polygonal.any())

        # Each place keeps its own row from date to date.
        own = [] if covariates is None else list(covariates.T)
        slots = Slots.of(
            np.where(is_used, point_numbers, -1), slice_numbers, stack.size, [values, noise, *own]
        )
        self._n_cells, shapes = placement.cell_nodes.size, point_numbers[slots.examples]
        self._is_station = np.append(np.zeros(self._n_cells, bool), ~placement.shapes.is_area[shapes])
        nothing = np.full(self._n_cells, np.nan)
        nodes = np.append(placement.cell_nodes, placement.nodes[shapes])
        footprints = placement.footprints(shapes, self._n_cells)
        noises = slots.spread(noise) if isinstance(noise, np.ndarray) else None
        designs = _designs(self._cells.slices, placement, shapes, [slots.spread(column) for column in own])
        self.slices = [
            Observations(
                np.append(nothing, measured),
                nodes,
                designs[i],
                noise if noises is None else np.append(nothing, noises[i]),
                footprints,
            )
            for i, measured in enumerate(slots.spread(values))
        ]

    def _at_stations(
        self,
        readings: Readings,
        features: Features,
        is_polygonal: NDArray[np.bool_],
        filled: Hashable | None,
        pairs: Mapping[str, str],
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """Each reading's own covariates or NaN, and whether the raster has those that it lacks."""
        geometry, numbers = self._cells.geometry, readings.point_numbers
        last, is_station = np.array(geometry.grid.shape) - 1, ~is_polygonal[numbers]
        positions = cell_positions(features, geometry, ~is_polygonal)[numbers]
        is_on = (np.abs(positions - last / 2) <= last / 2 + 0.501).all(axis=1)
        cells = np.rint(positions[is_on]).clip(0, last).astype(np.int64) @ [last[1] + 1, 1]
        inside = slice(None) if geometry.grid.domain is None else geometry.grid.domain.ravel()
        own = np.full((numbers.size, len(self.covariate_names)), np.nan)
        for number, name in enumerate(self.covariate_names if is_station.any() else ()):
            rasters = np.array([one.row_covariates[:, number] for one in self._cells.slices])
            known = np.full(rasters.shape, np.nan)
            known[:, inside], on_raster = rasters[:, inside], np.full(numbers.size, np.nan)
            on_raster[is_on] = known[readings.slice_numbers[is_on], cells]
            if (found := own_values(readings, filled, name, pairs, on_raster, np.nanstd(known))) is not None:
                own[is_station, number] = found[is_station]
        return own, is_on | ~is_station | ~np.isnan(own).any(axis=1) | (geometry.grid.domain is not None)

    def _narrow(self, indexers: Mapping[str, Any], numbers: list[int]) -> None:
        self._cells = self._cells.isel(indexers)[0]

    @property
    def crs(self) -> "CRS | None":
        return self._cells.crs

    def wrap(self, variables: Mapping[str, NDArray[Any]]) -> xr.Dataset:
        """A cell with stations counts as observed, and is filled with their mean."""
        cells = {name: rows[:, : self._n_cells] for name, rows in variables.items()}
        measured = np.full((len(self.slices), self._n_cells), np.nan)
        if "filled" in cells:
            nodes = self.slices[0].row_nodes
            for means, filled, is_observed in zip(
                measured, variables["filled"], variables["is_observed"] & self._is_station, strict=True
            ):
                counts, sums = (
                    np.bincount(nodes[is_observed], weights, self.graph.n_nodes)[nodes[: self._n_cells]]
                    for weights in (None, filled[is_observed])
                )
                np.divide(sums, counts, out=means, where=counts > 0)
            is_known = ~np.isnan(measured)
            cells |= {"filled": np.where(is_known, measured, cells["filled"]), "is_observed": is_known}
        geometry = self._cells.geometry

        def canonical(rows: NDArray[Any]) -> xr.DataArray:
            dims = *self.stack.dims, geometry.y.dim, geometry.x.dim
            return xr.DataArray(rows.reshape(*self.stack.shape, *geometry.grid.shape), dims=dims)

        raster = self._cells.raster.copy(data=geometry.from_canonical(canonical(measured)).values)
        return raster_result({name: canonical(rows) for name, rows in cells.items()}, geometry, raster)

    def locate(self, place: Any) -> int:
        return self._cells.locate(place)

    def place(self, row: int) -> tuple[float, float]:
        return self._cells.place(row)

    def areas(self, region: "Geometry | None") -> NDArray[np.float64]:
        return np.pad(self._cells.areas(region), (0, self.slices[0].values.size - self._n_cells))


def table_readings(frame: pd.DataFrame, column: Hashable, time: Hashable | None, noise_std: Any) -> Readings:
    values, noise = column_to_fill(frame, column), table_noise(frame, noise_std)
    points, (slice_numbers, stack) = required_geometry(frame), read_dates(frame, time)
    if time is None and (centres := Features.read(points).centres).is_known.any():
        refuse_silent_pooling(frame, centres.distinct()[1], column)

    def other(name: str) -> Floats | None:
        return numeric_column(frame, name) if name in frame.columns else None

    return Readings(points, np.arange(len(frame)), slice_numbers, values, noise, stack, other)


def _distinct_shapes(
    shapes: "GeoSeries", crs: "CRS | None", lonlat: bool
) -> tuple[Features, NDArray[np.int64]]:
    """In the raster's CRS, and the number among them of each that was given, or -1."""
    has_polygons = (shapely.get_dimensions(np.asarray(shapes)) == 2).any()
    if shapes.crs is not None and crs is not None:
        shapes = type(shapes)(as_shapes(shapes, crs), crs=crs) if has_polygons else shapes.to_crs(crs)
    every = Features.read(shapes, lonlat)
    # Polygons may share a centroid.
    traits = (
        (shapely.area(every.shapes).astype(np.float32), shapely.bounds(every.shapes)) if has_polygons else ()
    )
    first, numbers = every.centres.distinct(*traits)
    return every[first], numbers


def _designs(
    rasters: Sequence[Observations], placement: Placement, shapes: NDArray[np.int64], own: list[Floats]
) -> list[Floats | None]:
    """Each slice's covariates. A row has its ``own``, of shape (slices, rows), or else the mean of its cells.

    A station's is that of its cell alone, which also suits classes and cliffs.
    """
    if not own:
        return [None] * len(rasters)
    is_area, nodes, n_nodes = (
        placement.shapes.is_area[shapes],
        placement.nodes[shapes],
        placement.lattice.n_cells,
    )
    cells = sparse.eye_array(n_nodes, format="csr")[nodes] * ~is_area[:, None]
    weights = sparse.csr_array(cells + placement.shapes.weights[shapes] * is_area[:, None])
    weights.eliminate_zeros()
    weights = weights[:, placement.cell_nodes]
    totals, given = weights.sum(axis=1)[:, None], np.stack(own, axis=2)
    # On dates without a reading, a station has its usual values.
    counts = (~np.isnan(given)).sum(axis=0)
    usual = np.where(counts > 0, np.nansum(given, axis=0) / np.maximum(counts, 1), np.nan)
    designs: list[Floats | None] = []
    for raster, brought in zip(rasters, given, strict=True):
        means = weights @ raster.row_covariates / np.maximum(totals, 1e-300)
        means = np.where(totals > 0, means, usual)
        designs.append(np.vstack([raster.row_covariates, np.where(np.isnan(brought), means, brought)]))
    return designs


def _repeated(blank: xr.DataArray, stack: xr.DataArray) -> xr.DataArray:
    """A raster for each slice of the stack."""
    if not stack.ndim:
        return blank
    refuse_too_long(blank.size, stack.size)
    labels = {name: held for name, held in stack.coords.items() if held.dims}
    cube = blank.drop_vars([*labels, *stack.dims], errors="ignore").expand_dims(dict(stack.sizes))
    cube = cube.assign_coords({name: held.variable for name, held in labels.items()})
    cube.encoding = blank.encoding
    return cube


def _report_unused(n_used: int, n_shapes: int, column: Hashable, has_polygons: bool) -> None:
    noun = "polygon" if has_polygons else "point"
    if n_used == 0:
        raise ValueError(
            f"No {noun} with a value of {column!r} lies on the grid. Check both extents and CRSs."
        )
    if n_used < n_shapes:
        warnings.warn(
            f"{n_shapes - n_used} of {n_shapes} {noun}s lie off the grid or its domain, and are unused.",
            stacklevel=7,
        )
