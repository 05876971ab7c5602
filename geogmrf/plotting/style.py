"""What the figures share."""

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

VALUE_COLOURS = "viridis"
DIVERGING_COLOURS = "RdBu_r"
STD_COLOURS = "magma"
GAP_COLOUR = "0.85"


def value_style(values: ArrayLike) -> tuple[str, float, float]:
    """A colour map and limits that outliers do not set. Values that straddle zero evenly diverge from it."""
    low, high = _limits(values)
    if min(-low, high) > 0.25 * (high - low):
        return DIVERGING_COLOURS, -max(-low, high), max(-low, high)
    return VALUE_COLOURS, low, high


def std_style(values: ArrayLike) -> tuple[str, float, float]:
    return STD_COLOURS, 0.0, _limits(values)[1]


def _limits(values: ArrayLike) -> tuple[float, float]:
    finite = np.asarray(values, dtype=np.float64)
    finite = finite[np.isfinite(finite)]
    if finite.size == 0:
        return 0.0, 1.0
    low, high = np.percentile(finite, [0.5, 99.5]).tolist()
    if low == high:
        low, high = float(finite.min()), float(finite.max())
    return (low, high) if low < high else (low, low + max(abs(low), 1.0))


def plain(text: object) -> str:
    """The user's text, which matplotlib would read as maths between dollar signs."""
    return str(text).replace("$", r"\$")


def new_figure(width: float, height: float) -> Figure:
    return pyplot.figure(figsize=(width, height), layout="compressed")
