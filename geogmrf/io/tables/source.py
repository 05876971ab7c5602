"""A column of a table of polygons or points, as rows on a graph."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geogmrf.geometry.edges import labelled_nodes
from geogmrf.geometry.features import Features
from geogmrf.geometry.spatial import default_layout
from geogmrf.io.attributes import RESULT_NAMES
from geogmrf.io.graph import Graph
from geogmrf.io.rasters.crs import units_of_crs
from geogmrf.io.stacks import Stacked
from geogmrf.io.tables.attributes import column_units
from geogmrf.io.tables.columns import (
    column_to_fill,
    refuse_empty_covariates,
    refuse_missing_classes,
    refuse_too_many,
    required_geometry,
    table_covariates,
    table_geometry,
    table_noise,
)
from geogmrf.io.tables.dates import TIME_ATTRIBUTE, read_dates, refuse_silent_pooling
from geogmrf.io.tables.slots import Slots
from geogmrf.model.observations import Observations

if TYPE_CHECKING:
    from pyproj import CRS
    from shapely import Geometry


class FrameSource(Stacked):
    """Rows without geometry take no part, and come back as NaN.

    With ``time`` there is a slice for each date, in which a place without a row is a gap.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        column: Hashable,
        *,
        graph: Graph | None = None,
        time: Hashable | None = None,
        covariates: Any = None,
        noise_std: Any = None,
    ) -> None:
        self._dates, self.stack = read_dates(frame, time)
        """The slice of each row of the table, or -1 once it is no longer selected."""
        remedy = "Fill a part at a time, or put points on a raster with grid=."
        refuse_too_many(len(frame) // max(self.stack.size, 1), "rows", remedy)
        values = column_to_fill(frame, column)
        columns, noise = table_covariates(frame, covariates, column), table_noise(frame, noise_std)
        self.frame, self._attributes = frame.copy(), column_units(frame, column)
        if self.stack.ndim:
            self._attributes[TIME_ATTRIBUTE] = str(time)
        self.geometry = required_geometry(frame) if graph is None else table_geometry(frame)
        if graph is None and self._features.are_polygons:
            graph = Graph.from_layout(default_layout(self._features, ~np.isnan(values)), frame.index)
        elif graph is None:
            graph = Graph.from_places(self._features.centres, units_of_crs(self.crs), frame.index)
        self.graph, self.covariate_names = graph, tuple(columns)
        is_level = self.stack.ndim and frame.index.nlevels > graph.index.nlevels and time in frame.index.names
        nodes = _row_nodes(frame.index.droplevel(time) if is_level else frame.index, graph)
        if time is None:
            refuse_silent_pooling(frame, nodes, column)
        if np.isnan(values[nodes >= 0]).all():
            raise ValueError(f"No row has both a geometry and a value of {column!r}. Check the join.")
        refuse_empty_covariates(columns)
        refuse_missing_classes(frame, covariates, nodes >= 0)
        slots = Slots.of(nodes, self._dates, self.stack.size, [values, noise, *columns.values()])
        self.rows = slots.examples
        """For each row of the observations, the position in the table of one that it stands for."""
        self._slots, is_taken = np.full(len(frame), -1), slots.readings >= 0
        self._slots[slots.readings[is_taken]] = np.nonzero(is_taken)[1]
        designs = np.dstack([slots.completed(one) for one in columns.values()]) if columns else None
        noises = slots.spread(noise) if isinstance(noise, np.ndarray) else [noise] * self.stack.size
        are_areas = self.geometry is not None and self._features.are_polygons
        self.slices = [
            Observations(
                one, slots.places, None if designs is None else designs[i], noises[i], are_areas=are_areas
            )
            for i, one in enumerate(slots.spread(values))
        ]

    def _narrow(self, indexers: Mapping[str, Any], numbers: list[int]) -> None:
        renumbered = np.full(max([self._dates.max(), *numbers]) + 2, -1)
        renumbered[numbers] = np.arange(len(numbers))
        self._dates = renumbered[self._dates]

    @cached_property
    def _features(self) -> Features:
        return Features.read(required_geometry(self.frame) if self.geometry is None else self.geometry)

    @property
    def crs(self) -> "CRS | None":
        return None if self.geometry is None else self.geometry.crs

    def wrap(self, variables: Mapping[str, NDArray[Any]]) -> pd.DataFrame:
        """The user's table, with a column for each variable."""
        shown = np.flatnonzero(self._dates >= 0)
        frame, dates, slots, columns = self.frame.iloc[shown], self._dates[shown], self._slots[shown], {}
        for name, rows in variables.items():
            columns[name] = np.full(shown.size, False if rows.dtype == bool else np.nan)
            np.copyto(columns[name], rows[dates, slots], where=slots >= 0)
        # A fill replaces all of an earlier one, whose stds would pass for its own.
        replaced = [*columns, *(RESULT_NAMES if "filled" in variables else ())]
        kept = frame.drop(columns=replaced, errors="ignore").reset_index(drop=True)
        result = pd.concat([kept, pd.DataFrame(columns)], axis=1).set_axis(frame.index)
        if self.geometry is not None:
            import geopandas

            result[self.geometry.name] = self.geometry.values[shown]
            result = geopandas.GeoDataFrame(result, geometry=self.geometry.name)
        result.attrs = self._attributes if "filled" in variables else {}
        return result

    def locate(self, place: Any) -> int:
        labels = self.frame.index.to_flat_index()
        is_label = isinstance(place, Hashable) and not hasattr(place, "geom_type")
        rows = np.unique(self._slots[labels.isin([place]) & (self._slots >= 0)] if is_label else [])
        if rows.size == 1:
            return int(rows[0])
        position = np.ravel((place.x, place.y) if hasattr(place, "geom_type") else place)
        if position.shape != (2,) or position.dtype.kind not in "iuf":
            raise ValueError(f"{rows.size} placed rows have the label {place!r}. Name one, or give (x, y).")
        return self._features[self.rows].at(*position.tolist())

    def place(self, row: int) -> Any:
        shown = np.flatnonzero((self._slots == row) & (self._dates >= 0))
        if self.frame.index.is_unique and shown.size:
            return self.frame.index[shown[0]]
        return self._features.inner_point(self.rows[row])

    def areas(self, region: "Geometry | None") -> NDArray[np.float64]:
        if region is None and self.geometry is None:
            return np.ones(self.rows.size)
        return self._features[self.rows].areas(region, self.slices[0].row_nodes)


def _row_nodes(labels: pd.Index, graph: Graph) -> NDArray[np.int64]:
    """Rows are matched to nodes by label, or by position if the graph's nodes are only numbered."""
    is_numbered = graph.index.equals(pd.RangeIndex(graph.index.size))
    if graph.index.equals(labels) or (is_numbered and not labels.isin(graph.index).all()):
        if labels.size != graph.index.size:
            raise ValueError(
                f"The table has {labels.size} rows and the graph {graph.index.size} nodes. "
                "Build the graph from this table."
            )
        positions = np.arange(labels.size)
    elif is_numbered and not labels.is_unique and labels.size == graph.index.size:
        positions = np.arange(labels.size)
    else:
        positions = labelled_nodes(labels, graph.index)
    return positions if graph.row_nodes is None else graph.row_nodes[positions]
