"""The observations that a variogram is taken from: all of them, or windows of a large raster."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geogmrf.geometry.grid import Grid
from geogmrf.geometry.network import Space
from geogmrf.geometry.places import Places
from geogmrf.interface.options import Options
from geogmrf.interface.screening import suspects_of
from geogmrf.io.rasters.geometry import RasterGeometry
from geogmrf.io.rasters.source import RasterSource
from geogmrf.model.observations import Observations
from geogmrf.model.suspects import Suspects, raster_suspects
from geogmrf.validation.records import Records, cell_places, distance_units

Window = tuple[slice, slice]

# A raster of more than so many windows of this side is sampled by so many.
WINDOW_SIDE, N_WINDOWS = 256, 6
MAX_RASTER_SLICES = 16


class Sample(NamedTuple):
    space: Space
    places: Places
    """Of each row."""
    slices: Sequence[Observations]
    """In the data's units."""
    suspects: Callable[[Sequence[Observations]], list[Suspects]]
    """Finds the values that a fill would leave out, among the slices on the model's scale."""


class Sampled(NamedTuple):
    samples: list[Sample]
    units: str
    distance_units: str


def sampled(data: Any, column: Hashable | None, options: Options, reach: float | None) -> Sampled:
    """``reach`` is the longest distance that a window must hold well."""
    rng = np.random.default_rng(options.seed)
    if (found := options.chunked(data, column)) is not None:
        return _lazily(*found, options, reach, rng)
    records = Records(data, column, options)
    if records.places is None:
        raise ValueError("A variogram needs distances. Give every observed row a geometry or coordinates.")
    source = records.source
    if not isinstance(source, RasterSource):
        samples = [Sample(source.graph.space, records.places, source.slices, partial(suspects_of, source))]
    else:
        shape, chosen = source.geometry.grid.shape, _spread(len(source.slices))
        cells = np.arange(shape[0] * shape[1]).reshape(shape)
        seen = (~np.isnan(records.values[chosen])).sum(axis=0).reshape(shape)

        def read(window: Window) -> list[Observations]:
            return [_some_rows(source.slices[number], cells[window].ravel()) for number in chosen]

        samples = _windows(source.geometry, seen, read, reach, rng)
    return Sampled(samples, records.units, records.distance_units)


def _lazily(
    raster: Any, companions: dict[str, Any], options: Options, reach: float | None, rng: np.random.Generator
) -> Sampled:
    from geogmrf.chunked.source import ChunkedRaster

    source = ChunkedRaster(raster, options.scale.name, graph=options.graph, **companions)
    chosen = _spread(source.n_slices)
    chunks, seen = source.chunks()[chosen], ~np.isnan(source.values[chosen])

    def read(window: Window) -> list[Observations]:
        return [source.channels.cells(chunk).observations() for chunk in chunks[:, :, *window].compute()]

    seen = seen.sum(axis=0) * (1 if source.domain is None else source.domain)
    samples = _windows(source.geometry, seen, read, reach, rng)
    return Sampled(samples, str(source.raster.attrs.get("units", "")), distance_units(source.geometry))


def _spread(n_slices: int) -> list[int]:
    return np.linspace(0, n_slices - 1, min(n_slices, MAX_RASTER_SLICES)).round().astype(int).tolist()


def _some_rows(one: Observations, rows: NDArray[np.int64]) -> Observations:
    return replace(one, **{name: held[rows] for name, held in vars(one).items() if np.ndim(held)})


def _of_raster(grid: Grid, places: Places, slices: Sequence[Observations]) -> Sample:
    def suspects(scaled: Sequence[Observations]) -> list[Suspects]:
        return [raster_suspects(one, grid.shape, grid.domain, grid.wraps) for one in scaled]

    return Sample(grid, places, slices, suspects)


def _windows(
    geometry: RasterGeometry,
    seen: Any,
    read: Callable[[Window], list[Observations]],
    reach: float | None,
    rng: np.random.Generator,
) -> list[Sample]:
    """Drawn by their number of observations, which ``seen`` counts in each cell and may be lazy."""
    grid = geometry.grid
    side = max(WINDOW_SIDE, 2 * (reach or 0) / min(grid.cell_size))
    if grid.n_cells <= N_WINDOWS * side**2:
        return [_of_raster(grid, cell_places(geometry), read((slice(None), slice(None))))]
    ys, xs = (np.linspace(0, size, max(round(size / side), 1) + 1).astype(int) for size in grid.shape)
    windows = [
        (slice(*ys[i : i + 2]), slice(*xs[j : j + 2])) for i, j in np.ndindex(ys.size - 1, xs.size - 1)
    ]
    counts = np.asarray(np.stack([seen[window].sum() for window in windows]))
    samples = []
    for number in np.argsort(rng.exponential(size=counts.size) / (counts + 1e-300))[:N_WINDOWS]:
        rows, columns = window = windows[number]
        own = replace(
            grid,
            shape=(int(rows.stop - rows.start), int(columns.stop - columns.start)),
            row_width=None if grid.row_width is None else grid.row_width[rows],
            wraps=False,
            domain=None if grid.domain is None else grid.domain[window],
        )
        samples.append(_of_raster(own, cell_places(geometry, window), read(window)))
    return samples
