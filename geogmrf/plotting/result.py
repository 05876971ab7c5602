"""The data, the mean and the std of a result, side by side."""

from collections.abc import Hashable, Mapping
from numbers import Integral
from typing import Any

from matplotlib.figure import Figure

from geogmrf.io.devices import on_host
from geogmrf.plotting.axes import PRINT_DENSITY, RING_COLOURS, draw_legend, draw_map, draw_rings
from geogmrf.plotting.colours import Scales
from geogmrf.plotting.contents import layout_of, quantity_in, result_in
from geogmrf.plotting.coordinates import title_text
from geogmrf.plotting.drawing.canvas import Canvas
from geogmrf.plotting.drawing.scales import Colouring
from geogmrf.plotting.drawing.viewport import Viewport
from geogmrf.plotting.rendering import has_few_gaps, holds_no_data, render, variable_layer
from geogmrf.plotting.series import Series, Stack
from geogmrf.plotting.slices import ResultSlice
from geogmrf.plotting.style import add_fallback_fonts, new_figure, plain

_PIXELS_PER_INCH = 96


def plot(
    result: Any, variable: Hashable | None = None, *, units: str | None = None, **indexers: int
) -> Figure:
    """Draw the data, the posterior mean and the posterior std of a ``result``.

    ``variable`` chooses from the result of a whole Dataset. Of a stack the first slice is drawn, or the
    one that ``indexers`` such as ``time=3`` give by position. ``units`` label the colour bars, as a table has
    none of its own.
    """
    result = result_in(on_host(result), variable)
    if result is None or "filled" not in result or "is_observed" not in result:
        raise ValueError("plot takes a result of geogmrf.interpolate.")
    series, quantity = Series.of(result), quantity_in(result, units)
    if series is None:
        layout = layout_of(result)
        stack, position = layout.stack, _position(layout.stack, indexers)
        shown = ResultSlice(layout, result.isel(position) if position else result)
    else:
        stack, position = series.stack, _position(series.stack, indexers)
        result = series.table(position)
        layout = layout_of(result)
        shown = ResultSlice(layout, result)
    scales = Scales(quantity, Colouring(), result, shown)
    panels = {"Data": ("observations", scales.value), "Posterior mean": ("posterior_mean", scales.value)}
    if holds_no_data(result):
        del panels["Data"]
    if shown.has("posterior_std"):
        panels["Posterior std"] = "posterior_std", scales.std

    bounds = layout.footprints.bounds
    shape = max(bounds.height / max(bounds.width, bounds.height / 3), 0.1)
    # Wide maps go one above the other.
    rows, columns, width = (len(panels), 1, 8.0) if shape < 0.55 else (1, len(panels), min(4.2, 6.7 / shape))
    height = width * shape
    figure = new_figure(columns * (width + 0.9) + 0.6, rows * (height + 0.5) + 1.0)
    viewport = Viewport.fitting(bounds, round(width * _PIXELS_PER_INCH), round(height * _PIXELS_PER_INCH))
    canvas, symbols = Canvas(layout.footprints, viewport.refined(PRINT_DENSITY)), list[str]()
    axes = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False)
    for ax, title in zip(axes.flat, panels, strict=True):
        name, scale = panels[title]
        layer = variable_layer(shown, name, "", scale, quantity)
        picture = render(shown, layer, canvas, outlines_gaps=has_few_gaps(shown))
        draw_map(ax, picture, viewport.bounds, layout)
        if shown.suspects:
            draw_rings(ax, shown.positions(shown.suspects), RING_COLOURS["suspect"], layout.projection)
        ax.set_title(title)
        ax.label_outer()
        symbols += picture.symbols
    draw_legend(figure, symbols)
    figure.suptitle(plain(title_text(quantity.name, stack, position)))
    add_fallback_fonts(figure)
    return figure


def _position(stack: Stack, indexers: Mapping[str, int]) -> dict[Hashable, int]:
    if unknown := [dim for dim in indexers if dim not in stack]:
        raise ValueError(f"The result has no slices along {unknown}. Choose from {list(stack)}.")
    if not all(isinstance(position, Integral) for position in indexers.values()):
        raise TypeError("plot takes a slice's position, such as time=3. For a label, use result.sel first.")
    return {dim: indexers.get(str(dim), 0) for dim in stack}
