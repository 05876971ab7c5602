"""Keep values that look wrong from steering the fit and the fill, and say which they are."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from geogmrf.geometry.grid import Grid
from geogmrf.geometry.places import Places
from geogmrf.io.base import Source
from geogmrf.model.observations import Observations
from geogmrf.model.suspects import Suspects, graph_suspects, point_suspects, raster_suspects
from geogmrf.transforms import Transform

N_NAMED = 3
Record = tuple[int, int, float, float]
"""A suspect's slice, its row, its value, and the value that those around suggest, in the data's units."""
WARNS: ContextVar[bool] = ContextVar("warns", default=True)
"""False on a thread whose owner shows the suspects itself. A filter of warnings would silence all threads."""


class SuspectWarning(UserWarning):
    """Some values look wrong, and were not used."""


def screened(
    source: Source, slices: Sequence[Observations], scale: Transform | None = None
) -> tuple[Sequence[Observations], Sequence[Record]]:
    """With gaps for suspects. Given the ``scale`` that ``slices`` are on, it also lists them, and warns."""
    found = suspects_of(source, slices)
    records = [] if scale is None else records_of(source, found, scale)
    warn_of(records, source.stack, lambda row: place_of(source, row))
    return [_without(one, own.rows) for one, own in zip(slices, found, strict=True)], records


def suspects_of(source: Source, slices: Sequence[Observations]) -> list[Suspects]:
    grid, nodes = source.graph.grid, source.graph.dataset
    if grid is not None and slices[0].nodes is None:
        return [raster_suspects(one, grid.shape, grid.domain, grid.wraps) for one in slices]
    if slices[0].has_areas:  # The surface must keep every polygon's mean.
        return [Suspects.of({})] * len(slices)
    if grid is not None:
        return point_suspects(slices, _cell_places(grid, slices[0].row_nodes))
    if source.graph.points is not None:
        places = source.graph.points.places
    elif "x" in nodes.coords:
        places = Places(np.column_stack([nodes["x"], nodes["y"]]), bool(nodes.attrs.get("lonlat")))
    else:
        return graph_suspects(slices, source.graph.adjacency())
    return point_suspects(slices, places.cartesian[slices[0].row_nodes])


def _cell_places(grid: Grid, nodes: np.ndarray) -> np.ndarray:
    return np.column_stack(np.divmod(nodes, grid.shape[1])) * np.array(grid.cell_size)


def _without(one: Observations, rows: np.ndarray) -> Observations:
    if not rows.size:
        return one
    values = one.values.copy()
    values[rows] = np.nan
    return replace(one, values=values)


def records_of(source: Source, found: Sequence[Suspects], scale: Transform) -> list[Record]:
    return [
        (number, row, float(one.values[row]), expected)
        for number, (one, own) in enumerate(zip(source.slices, found, strict=True))
        for row, expected in zip(own.rows.tolist(), scale.inverse(own.expected).tolist(), strict=True)
    ]


def place_of(source: Source, row: int) -> Any:
    """A station on a grid is named by the nearest cell."""
    if (grid := source.graph.grid) is not None and (nodes := source.slices[0].nodes) is not None:
        cells, places = np.flatnonzero(source.areas(None)), _cell_places(grid, nodes)
        row = int(cells[np.square(places[cells] - places[row]).sum(axis=1).argmin()])
    return source.place(row)


def suspect_table(
    records: Sequence[Record], stack: xr.DataArray, place: Callable[[int], Any], most: int | None = None
) -> pd.DataFrame:
    """The worst first, with a column for each dimension of the stack."""
    records = sorted(records, key=lambda record: (-abs(record[2] - record[3]), record))[:most]
    numbers, rows, values, expected = np.array(records, np.float64).reshape(-1, 4).T
    positions = np.unravel_index(numbers.astype(int), stack.shape or 1)
    labels = {dim: stack[dim].values[own] for dim, own in zip(stack.dims, positions, strict=False)}
    places = pd.Series([place(int(row)) for row in rows], dtype=object)
    return pd.DataFrame({**labels, "place": places, "value": values, "expected": expected})


def warn_of(
    records: Sequence[Record], stack: xr.DataArray, place: Callable[[int], Any], is_sample: bool = False
) -> None:
    if not records or not WARNS.get():
        return
    named = []
    for *labels, where, value, expected in suspect_table(records, stack, place, N_NAMED).itertuples(False):
        is_pair = isinstance(where, tuple) and all(isinstance(part, float) for part in where)
        where = "x={:.9g}, y={:.9g}".format(*where) if is_pair else where
        where = ", ".join([str(where), *(f"{dim}={at}" for dim, at in zip(stack.dims, labels, strict=True))])
        named.append(f"{value:.6g} at {where} (about {expected:.4g} expected)")
    count = "1 value looks" if len(records) == 1 else f"{len(records):,} values look"
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("geogmrf."):
        frame, level = frame.f_back, level + 1
    warnings.warn(
        f"{'In the part that was read for the fit, ' * is_sample}{count} wrong: {'; '.join(named)}"
        f"{'; ...' * (len(records) > N_NAMED)}. Such values stay in 'filled', but steer neither the fit nor "
        "the fill. geogmrf.suspects lists them. If they are right, pass screen=False.",
        SuspectWarning,
        level,
    )
