"""A slice of a result as a picture, with the symbols that its legend must explain."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from geogmrf.io.base import Result
from geogmrf.plotting.contents import Quantity
from geogmrf.plotting.drawing.canvas import Canvas, Pixels
from geogmrf.plotting.drawing.footprints import NOWHERE, Ids
from geogmrf.plotting.drawing.points import Points
from geogmrf.plotting.drawing.raster_layout import RasterLayout
from geogmrf.plotting.drawing.scales import Scale
from geogmrf.plotting.drawing.viewport import Floats
from geogmrf.plotting.slices import ResultSlice

SYMBOLS = {
    "disc": "observed",
    "diamond": "predicted",
    "empty": "no value",
    "hatch": "no value",
    "outline": "filled gap",
    "added": "added measurement",
    "suspect": "looks wrong, and was not used",
}
"""What each symbol stands for."""
_MOST_OUTLINED_GAPS = 200


@dataclass(frozen=True, eq=False)
class MapLayer:
    """What one map shows."""

    label: str
    scale: Scale
    read: Callable[[Ids, bool], Floats]
    """Takes places, and whether the values must be exact."""
    leaves_gaps: bool = False
    faded_at: float | None = None
    """The std at which no colour is left."""


@dataclass(frozen=True, eq=False)
class Picture:
    layer: MapLayer
    pixels: Pixels
    density: int
    symbols: tuple[str, ...]


def variable_layer(shown: ResultSlice, name: str, label: str, scale: Scale, quantity: Quantity) -> MapLayer:
    """One of a result's variables, or "observations"."""
    if name == "observations":
        return MapLayer(quantity.with_units(label), scale, shown.observations, leaves_gaps=True)
    return MapLayer(quantity.with_units(label), scale, partial(shown.variable, name))


def render(shown: ResultSlice, layer: MapLayer, canvas: Canvas, *, outlines_gaps: bool = False) -> Picture:
    footprints, stations, ids = shown.layout.footprints, shown.stations, canvas.ids
    are_dots, values = isinstance(footprints, Points), layer.read(ids, False)
    if not isinstance(shown.layout, RasterLayout):
        missing = np.isnan(values) & (ids != NOWHERE)
    elif layer.leaves_gaps and stations is None:
        missing = shown.filled_gaps(ids)
    else:
        missing = np.zeros(ids.shape, bool)
    outlines_gaps = outlines_gaps and not layer.leaves_gaps and can_outline_gaps(shown)
    outlined = shown.filled_gaps(ids) if outlines_gaps else None
    pixels = canvas.paint(
        values, layer.scale, fading=_fading(shown, layer, ids), missing=missing, outlined=outlined
    )
    dots = None if stations is None else Canvas(stations, canvas.viewport)
    # Stations too crowded for a rim would only blur the field.
    marks_stations = dots is not None and (dots.has_rims or layer.leaves_gaps)
    if dots is not None and marks_stations:
        above = dots.paint(layer.read(dots.ids, True), layer.scale, fading=_fading(shown, layer, dots.ids))
        np.copyto(pixels, above, where=above[..., 3:] > 0)
    has_diamonds = isinstance(footprints, Points) and not footprints.observed.all()
    used = {
        "disc": has_diamonds or marks_stations,
        "diamond": has_diamonds and not layer.leaves_gaps,
        "empty" if are_dots else "hatch": missing.any(),
        "outline": outlined is not None and outlined.any(),
        "suspect": bool(shown.suspects),
    }
    return Picture(layer, pixels, canvas.viewport.density, tuple(symbol for symbol in used if used[symbol]))


def can_outline_gaps(shown: ResultSlice) -> bool:
    """Dots show what was observed by themselves."""
    has_dots = isinstance(shown.layout.footprints, Points) or shown.stations is not None
    return shown.has("filled", "is_observed") and not has_dots


def holds_no_data(result: Result) -> bool:
    """Polygons that were put on a grid are in none of its cells."""
    return "geogmrf_polygons" in result.attrs and "geogmrf_stations" not in result.attrs


def has_few_gaps(shown: ResultSlice) -> bool:
    """Whether these are polygons whose gaps can be outlined without hiding the map."""
    if shown.layout.footprints.sizes is None or not shown.has("is_observed"):
        return False
    return int(np.sum(shown.variable("is_observed", shown.layout.sample()) == 0)) <= _MOST_OUTLINED_GAPS


def _fading(shown: ResultSlice, layer: MapLayer, ids: Ids) -> Floats | None:
    if layer.faded_at is None:
        return None
    return np.clip(shown.variable("posterior_std", ids) / layer.faded_at, 0, 1) ** 2
