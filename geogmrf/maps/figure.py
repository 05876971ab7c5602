"""The current view as a matplotlib figure."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import patheffects, ticker
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from geogmrf.maps.drawing.picture import Canvas
from geogmrf.maps.drawing.projection import Projection, mercator_latitude, mercator_y
from geogmrf.maps.drawing.viewport import Bounds, Viewport
from geogmrf.maps.selection import MARK_COLOURS, Mark
from geogmrf.maps.study import Study
from geogmrf.maps.views import Painter
from geogmrf.maps.wording import latitude_text, longitude_text, title_text
from geogmrf.plotting.style import GAP_COLOUR, plain

PRINT_DENSITY = 3
_ROUND_STEPS = [1, 2, 5, 10]
_MAP_INCHES = 4.4
_BAND_COLOUR = "#2a86d6"


def draw_view(
    figure: Figure,
    study: Study,
    painter: Painter,
    views: Sequence[str],
    viewport: Viewport,
    marks: Sequence[Mark],
    profile: pd.DataFrame | None,
) -> Figure:
    shown = _with_data(viewport.bounds, study.atlas.footprints.bounds)
    canvas = Canvas(study.atlas.footprints, viewport.refined(PRINT_DENSITY))
    heights = [_MAP_INCHES * np.clip(shown.height / shown.width, 0.2, 1.3) + 1.2] + [2.0] * (
        profile is not None
    )
    figure.set_size_inches(len(views) * _MAP_INCHES + 0.9, sum(heights))
    figure.set_layout_engine("constrained")
    rows = figure.add_gridspec(len(heights), len(views), height_ratios=heights)
    for column, name in enumerate(views):
        ax, legend = figure.add_subplot(rows[0, column]), painter.legend(name)
        left, bottom, right, top = viewport.bounds
        ax.imshow(painter.paint(name, canvas), extent=(left, right, bottom, top))
        for mark in marks:
            _draw_mark(ax, mark)
        ax.set(xlim=(shown.left, shown.right), ylim=(shown.bottom, shown.top), facecolor=GAP_COLOUR)
        _label_axes(ax, study.atlas.projection, study.atlas.distance_units, shown)
        if column:
            ax.set_ylabel("")
            ax.tick_params(labelleft=False)
        figure.colorbar(
            ScalarMappable(legend.scale.norm, legend.scale.cmap),
            ax=ax,
            location="bottom",
            aspect=32,
            shrink=0.88,
            pad=0.03,
            label=plain(legend.label),
            extend=legend.scale.open_ends,
        )
    if profile is not None:
        draw_profile(figure.add_subplot(rows[1, :]), study, profile)
    figure.suptitle(plain(title_text(study)))
    return figure


def draw_profile(ax: Axes, study: Study, profile: pd.DataFrame) -> None:
    distance = profile.index.to_numpy()
    ax.set_xmargin(0.005)
    if "posterior_std" in profile:
        mean, reach = profile["posterior_mean"], 2 * profile["posterior_std"]
        ax.fill_between(
            distance, mean - reach, mean + reach, color=_BAND_COLOUR, alpha=0.3, lw=0, label="± 2 std"
        )
    if "posterior_mean" in profile:
        ax.plot(distance, profile["posterior_mean"], color=_BAND_COLOUR, lw=1.2, label="mean")
    if {"filled", "is_observed"} <= set(profile):
        observed = profile["filled"].where(profile["is_observed"])
        ax.plot(distance, observed, ".", color=MARK_COLOURS["profile"], ms=2.5, label="observed")
    ax.set(xlabel=plain(f"Distance ({study.atlas.distance_units})"), ylabel=plain(study.units))
    ax.set_xlim(left=0)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(
        loc="lower right", bbox_to_anchor=(1, 0.98), ncols=3, frameon=False, borderaxespad=0, markerscale=2
    )


def _with_data(view: Bounds, data: Bounds) -> Bounds:
    """The view without its empty margins."""
    left, right = max(view.left, data.left), min(view.right, data.right)
    bottom, top = max(view.bottom, data.bottom), min(view.top, data.top)
    return Bounds(left, bottom, right, top) if left < right and bottom < top else view


def _draw_mark(ax: Axes, mark: Mark) -> None:
    x, y = mark.vertices.T
    halo = [patheffects.withStroke(linewidth=3, foreground="black")]
    if mark.kind in ("profile", "region"):
        ax.plot(x, y, color=MARK_COLOURS[mark.kind], lw=1.5, path_effects=halo)
    else:
        ax.plot(x, y, "o", mfc="none", mec=MARK_COLOURS[mark.kind], mew=1.5, ms=7, path_effects=halo)


def _label_axes(ax: Axes, projection: Projection, units: str, shown: Bounds) -> None:
    ax.locator_params(nbins=5, steps=_ROUND_STEPS)
    if not projection.is_periodic:
        ax.ticklabel_format(useOffset=False, style="plain")
        ax.set(xlabel=plain(f"x ({units})"), ylabel=plain(f"y ({units})"))
        return
    ends = np.array([shown.bottom, shown.top])
    south, north = mercator_latitude(ends) if projection.mercator else ends / projection.stretch
    latitudes = ticker.MaxNLocator(5, steps=_ROUND_STEPS).tick_values(south, north)
    latitudes = latitudes[(latitudes >= south) & (latitudes <= north)]
    heights = mercator_y(latitudes) if projection.mercator else latitudes * projection.stretch
    ax.set_yticks(heights, [latitude_text(latitude) for latitude in latitudes])
    ax.xaxis.set_major_formatter(lambda longitude, _: longitude_text(longitude))
