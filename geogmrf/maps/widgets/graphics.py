"""Colour bars, scale bars and the profile chart as markup that follows JupyterLab's theme."""

import io
from html import escape
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from geogmrf.maps.drawing.picture import FADED
from geogmrf.maps.drawing.projection import Projection
from geogmrf.maps.drawing.viewport import Viewport
from geogmrf.maps.figure import draw_profile
from geogmrf.maps.study import Study
from geogmrf.maps.views import Legend
from geogmrf.maps.wording import length_text

_LONGEST_SCALE_BAR = 110
_THEME_INK = "#010203"


def colour_bar(legend: Legend) -> str:
    scale = legend.scale
    stops = ",".join("#{:02x}{:02x}{:02x}".format(*colour[:3]) for colour in scale.palette[::15])
    background = f"linear-gradient(to right,{stops})"
    if legend.faded_at is not None:
        greys = ",".join(f"rgba{(*FADED, share**2)}" for share in (0, 0.25, 0.5, 0.75, 1))
        background = f"linear-gradient({greys}),{background}"
    ticks = "".join(
        f'<span style="left:{100 * share:.1f}%">{tick + 0:.7g}</span>'
        for tick, share in zip(scale.ticks(), scale.fraction(scale.ticks()), strict=True)
    )
    return (
        f'<div class="gmrf-bar gmrf-open-{scale.open_ends}" style="background:{background}"></div>'
        f'<div class="gmrf-ticks">{ticks}</div><div class="gmrf-caption">{escape(legend.label)}</div>'
    )


def scale_bar(projection: Projection, viewport: Viewport, units: str) -> str:
    """True for the middle of the view."""
    x, y = viewport.bounds.centre
    pixel = projection.distances(*projection.to_data([x, x + viewport.pixel_size], [y, y]))[-1]
    # No one scale holds over much of the globe.
    if not pixel > 0 or (projection.is_periodic and viewport.bounds.width > 100):
        return ""
    longest = _LONGEST_SCALE_BAR * pixel
    length = max(n for n in np.array([0.5, 1, 2, 5]) * 10 ** np.floor(np.log10(longest)) if n <= longest)
    return f'<div style="width:{length / pixel:.0f}px">{escape(length_text(length, units))}</div>'


def profile_chart(study: Study, profile: pd.DataFrame, width: int) -> str:
    inked = ("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color")
    style: Any = {**dict.fromkeys(inked, _THEME_INK), "font.size": 9, "svg.fonttype": "path"}
    with matplotlib.rc_context(style):
        figure = Figure(figsize=(width / 96, 2), layout="constrained")
        draw_profile(figure.add_subplot(), study, profile)
        markup = io.StringIO()
        figure.savefig(
            markup,
            format="svg",
            transparent=True,
            metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")),
        )
    svg = markup.getvalue()
    return svg[svg.index("<svg") :].replace(_THEME_INK, "currentColor")
