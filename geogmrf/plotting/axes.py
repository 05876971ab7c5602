"""Pictures of a result on matplotlib axes, with coordinates, colour bars and a legend."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import patheffects, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from geogmrf.plotting.coordinates import latitude_text, longitude_text
from geogmrf.plotting.drawing.canvas import EMPTY_DOT, HATCH
from geogmrf.plotting.drawing.layout import Layout
from geogmrf.plotting.drawing.projection import Projection, mercator_latitude, mercator_y
from geogmrf.plotting.drawing.viewport import Bounds, Floats
from geogmrf.plotting.rendering import SYMBOLS, Picture
from geogmrf.plotting.style import plain

PRINT_DENSITY = 3
HALO = [patheffects.withStroke(linewidth=3, foreground="black")]
RING_COLOURS = {"added": "#ffffff", "suspect": "#ff4fd8"}
_RING: dict[str, Any] = {"ls": "", "marker": "o", "mfc": "none", "mew": 1.5, "ms": 9, "path_effects": HALO}
_BACKGROUND = "0.88"
_ROUND_STEPS = [1, 2, 5, 10]


def aspect(projection: Projection) -> float:
    """The plane's y over that of the axes, which are in the data's coordinates unless under a basemap."""
    return 1.0 if projection.mercator else projection.stretch


def draw_map(ax: Axes, picture: Picture, bounds: Bounds, layout: Layout, **colour_bar: Any) -> None:
    stretch, scale = aspect(layout.projection), picture.layer.scale
    extent = bounds.left, bounds.right, bounds.bottom / stretch, bounds.top / stretch
    ax.imshow(picture.pixels, extent=extent, aspect=stretch)
    ax.set(xlim=extent[:2], ylim=extent[2:], facecolor=_BACKGROUND)
    _label_axes(ax, layout)
    ax.figure.colorbar(
        ScalarMappable(Normalize(0, 1), scale.cmap),
        ax=ax,
        label=plain(picture.layer.label),
        extend=scale.open_ends,
        **colour_bar,
    ).set_ticks(scale.fraction(scale.ticks()).tolist(), labels=[f"{tick:.7g}" for tick in scale.ticks()])


def draw_rings(ax: Axes, points: Floats, colour: str, projection: Projection) -> None:
    """``points`` are rows of (x, y) on the plane."""
    ax.plot(points[:, 0], points[:, 1] / aspect(projection), color=colour, **_RING)


def draw_legend(figure: Figure, symbols: Sequence[str]) -> None:
    if symbols := [symbol for symbol in SYMBOLS if symbol in symbols]:
        handles, labels = list(map(_handle, symbols)), [SYMBOLS[symbol] for symbol in symbols]
        figure.legend(handles, labels, loc="outside lower center", ncols=len(symbols), frameon=False)


def _handle(symbol: str) -> Artist:
    if symbol == "hatch":
        paper, ink = np.divide(HATCH, 255).tolist()
        return Patch(facecolor=paper, edgecolor=ink, hatch="/////")
    if symbol == "outline":
        return Patch(facecolor="0.6", edgecolor="white", path_effects=HALO)
    if symbol in RING_COLOURS:
        return Line2D([], [], color=RING_COLOURS[symbol], **_RING)
    colour = np.divide(EMPTY_DOT, 255).tolist() if symbol == "empty" else "0.6"
    return Line2D([], [], ls="", marker="D" if symbol in ("diamond", "empty") else "o", mfc=colour, mec="k")


def _label_axes(ax: Axes, layout: Layout) -> None:
    spans_oceans = layout.projection.is_periodic and np.ptp(ax.get_xlim()) > 100
    ax.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[3, 6, 9] if spans_oceans else _ROUND_STEPS))
    ax.yaxis.set_major_locator(ticker.MaxNLocator(5, steps=_ROUND_STEPS))
    if not layout.projection.is_periodic:
        ax.ticklabel_format(useOffset=False, style="plain")
        ax.set(xlabel=plain(f"x ({layout.distance_units})"), ylabel=plain(f"y ({layout.distance_units})"))
        return
    mercator = layout.projection.mercator
    south, north = np.clip(mercator_latitude(ax.get_ylim()) if mercator else ax.get_ylim(), -90, 90)
    latitudes = np.asarray(ax.yaxis.get_major_locator().tick_values(south, north))
    latitudes = latitudes[(latitudes >= south) & (latitudes <= north)]
    ax.set_yticks(mercator_y(latitudes) if mercator else latitudes, list(map(latitude_text, latitudes)))
    ax.xaxis.set_major_formatter(lambda longitude, _: longitude_text(longitude))
