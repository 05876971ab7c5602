"""Colour scales, and their defaults."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.colors import Colormap, LogNorm, Normalize
from numpy.typing import NDArray

from geogmrf.maps.drawing.viewport import Floats
from geogmrf.plotting.style import DIVERGING_COLOURS, STD_COLOURS, VALUE_COLOURS, value_style

N_COLOURS = 256
_RATIO_FOR_LOG_SCALE = 50


@dataclass(frozen=True, eq=False)
class Scale:
    cmap: Colormap
    low: float
    high: float
    is_log: bool = False
    open_ends: str = "neither"
    """Where values may lie beyond the limits, as matplotlib's ``extend``."""

    @property
    def norm(self) -> Normalize:
        return (LogNorm if self.is_log else Normalize)(self.low, self.high)

    @cached_property
    def palette(self) -> NDArray[np.uint8]:
        return self.cmap(np.linspace(0, 1, N_COLOURS), bytes=True)

    def fraction(self, values: Floats) -> Floats:
        """How far along the scale each value lies, from 0 to 1. NaN stays NaN."""
        clipped = np.clip(values, self.low, self.high)
        if self.is_log:
            return np.log(clipped / self.low) / np.log(self.high / self.low)
        return (clipped - self.low) / (self.high - self.low)

    def ticks(self) -> Floats:
        if self.is_log and self.high > 20 * self.low:
            locator: ticker.Locator = ticker.LogLocator(
                subs=(1, 3) if self.high < 1e3 * self.low else (1,), numticks=8
            )
        else:
            locator = ticker.MaxNLocator(6, steps=[1, 2, 5, 10])
        ticks = np.asarray(locator.tick_values(self.low, self.high))
        slack = 1e-9 * (ticks[1] - ticks[0])
        return ticks[(ticks >= self.low - slack) & (ticks <= self.high + slack)]


PROBABILITY = Scale(colormaps["YlGnBu"], 0.0, 1.0)
CORRELATION = Scale(colormaps[DIVERGING_COLOURS], -1.0, 1.0)


@dataclass(frozen=True)
class Colouring:
    """The user's wishes for the scale of the values. None leaves the choice to the data."""

    cmap: str | Colormap | None = None
    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        if self.low is not None and self.high is not None and not self.low < self.high:
            raise ValueError(f"vmin must be below vmax, but they are {self.low} and {self.high}.")

    def scale(self, values: Floats) -> Scale:
        """Diverging for values on both sides of zero, logarithmic for skewed ones that span decades."""
        cmap, least, most = value_style(values)
        if self.low is not None or self.high is not None:
            cmap = VALUE_COLOURS
        low, high = least if self.low is None else self.low, most if self.high is None else self.high
        if high <= low:
            pad = max(abs(low), abs(high)) / 100 or 1.0
            low, high = high - pad if self.low is None else low, low + pad if self.high is None else high
        is_skewed = np.count_nonzero(values < high / 8) > np.count_nonzero(values >= high / 8)
        is_log = 0 < low < high / _RATIO_FOR_LOG_SCALE and is_skewed
        return Scale(colormaps.get_cmap(self.cmap or cmap), float(low), float(high), bool(is_log), "both")


def std_scale(stds: Floats, *, is_log: bool = False) -> Scale:
    """Gaps may be a small share of the map, so only the very largest stds are cut off."""
    stds = stds[stds > 0]
    least, most = np.percentile(stds, [1, 99.7]) if stds.size else (0.0, 1.0)
    if (0 if is_log else most / 2) < least < most:
        return Scale(colormaps[STD_COLOURS], float(least), float(most), is_log, "both")
    return Scale(colormaps[STD_COLOURS], 0.0, float(most), False, "max")
