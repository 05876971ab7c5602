"""The current view as a matplotlib figure."""

import os

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from geogmrf.io.files import replacing
from geogmrf.maps.charts import draw_profile, draw_series
from geogmrf.maps.marks import MARK_COLOURS, Mark, marks
from geogmrf.maps.questions import series_question
from geogmrf.maps.selection import profile
from geogmrf.maps.state import ViewState
from geogmrf.maps.views import map_layer, shown_views
from geogmrf.plotting.axes import HALO, PRINT_DENSITY, aspect, draw_legend, draw_map, draw_rings
from geogmrf.plotting.coordinates import title_text
from geogmrf.plotting.drawing.canvas import Canvas
from geogmrf.plotting.drawing.projection import Projection
from geogmrf.plotting.rendering import render
from geogmrf.plotting.style import add_fallback_fonts, plain

FIGURE_DPI = 300
_MAP_INCHES, _CHART_INCHES = 4.4, 2.0


def save_view(state: ViewState, path: str | os.PathLike[str], overwrite: bool) -> None:
    with replacing(path, overwrite) as draft:
        draw_view(Figure(), state).savefig(draft, dpi=FIGURE_DPI, format=draft.suffix[1:] or "png")


def draw_view(figure: Figure, state: ViewState) -> Figure:
    scenario, layout, viewport = state.scenario, state.layout, state.viewport
    along_line = profile(state.slice, state.line, state.reach)
    series = state.answer(series_question(state))
    heights = [_MAP_INCHES * viewport.height / viewport.width + 1.2]
    heights += [_CHART_INCHES for table in (along_line, series) if table is not None]
    figure.set_size_inches(2 * _MAP_INCHES + 0.9, sum(heights) + 0.2)
    figure.set_layout_engine("constrained")
    rows = figure.add_gridspec(len(heights), 2, height_ratios=heights)
    canvas, marked = Canvas(layout.footprints, viewport.refined(PRINT_DENSITY)), marks(state)
    symbols = [mark.kind for mark in marked]
    for side, name in enumerate(shown_views(state)):
        ax = figure.add_subplot(rows[0, side])
        picture = render(state.slice, map_layer(state, name), canvas, outlines_gaps=state.outlines_gaps)
        draw_map(ax, picture, viewport.bounds, layout, location="bottom", aspect=32, shrink=0.88, pad=0.03)
        for mark in marked:
            _draw_mark(ax, mark, layout.projection)
        if side:
            ax.set_ylabel("")
            ax.tick_params(labelleft=False)
        symbols += picture.symbols
    if along_line is not None:
        draw_profile(figure.add_subplot(rows[1, :]), scenario, along_line)
    if series is not None:
        ax = figure.add_subplot(rows[-1, :])
        x = draw_series(ax, scenario, series)
        ax.axvline(x[scenario.indexers(state.position)[scenario.series_dim]], color="0.4", lw=0.8)
    draw_legend(figure, symbols)
    figure.suptitle(
        plain(title_text(scenario.quantity.name, layout.stack, scenario.indexers(state.position)))
    )
    add_fallback_fonts(figure)
    return figure


def _draw_mark(ax: Axes, mark: Mark, projection: Projection) -> None:
    (x, y), colour = mark.vertices.T, MARK_COLOURS[mark.kind]
    if len(x) > 1:
        ax.plot(x, y / aspect(projection), color=colour, lw=1.5, path_effects=HALO)
    else:
        draw_rings(ax, mark.vertices, colour, projection)
