"""Colour scales, and their defaults."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.colors import Colormap
from numpy.typing import ArrayLike, NDArray

from geogmrf.plotting.drawing.viewport import Floats
from geogmrf.transforms import Transform, get_transform

N_COLOURS = 256
VALUE_COLOURS, DIVERGING_COLOURS, STD_COLOURS = "viridis", "RdBu_r", "magma"
AMOUNT_COLOURS = "GnBu"
"""Pale at zero, so that dry places look dry."""
LINEAR, LOG, SQRT = map(get_transform, (None, "log", "sqrt"))
_NEAR_A_BOUND = 0.01
_OPEN_ENDS = {(False, False): "neither", (True, False): "min", (False, True): "max", (True, True): "both"}
_RATIO_FOR_LOG_SCALE = 50


@dataclass(frozen=True, eq=False)
class Scale:
    cmap: Colormap
    low: float
    high: float
    spacing: Transform = LINEAR
    """Colours are evenly spaced after this transform."""
    open_ends: str = "neither"
    """Where values may lie beyond the limits, as matplotlib's ``extend``."""

    @cached_property
    def palette(self) -> NDArray[np.uint8]:
        return self.cmap(np.linspace(0, 1, N_COLOURS), bytes=True)

    def fraction(self, values: ArrayLike) -> Floats:
        """How far along the scale each value lies, from 0 to 1. NaN stays NaN."""
        start, end = self._ends
        return (self.spacing.forward(np.clip(values, self.low, self.high)) - start) / (end - start)

    def round_value(self, fraction: float, step: float) -> float:
        """A value with few digits that lies within half a ``step`` of that fraction of the scale."""
        start, end = self._ends
        below, value, above = self.spacing.inverse(
            start + (end - start) * (fraction + step * np.array([-0.45, 0, 0.45]))
        ).tolist()
        slack = min(value - below, above - value) or above - value
        return round(value, -int(np.floor(np.log10(2 * slack)))) + 0.0

    def ticks(self) -> Floats:
        ticks: ArrayLike
        if self.spacing is LOG and self.high > 6 * self.low:
            subs = (1, 2, 5) if self.high < 100 * self.low else (1, 3) if self.high < 1e3 * self.low else (1,)
            ticks = ticker.LogLocator(subs=subs, numticks=8).tick_values(self.low, self.high)
        elif self.spacing in (LINEAR, LOG):
            ticks = ticker.MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(self.low, self.high)
        else:
            first = self.low if self.open_ends in ("max", "neither") else self.round_value(0.03, 0.15)
            last = self.high if self.open_ends in ("min", "neither") else self.round_value(0.97, 0.15)
            ticks = [
                first,
                *(self.round_value(fraction, 0.15) for fraction in (0.22, 0.41, 0.59, 0.78)),
                last,
            ]
        ticks = np.unique(ticks) + 0.0
        slack = 1e-9 * (ticks[1] - ticks[0])
        return ticks[(ticks >= self.low - slack) & (ticks <= self.high + slack)]

    @cached_property
    def _ends(self) -> Floats:
        return self.spacing.forward(np.array([self.low, self.high]))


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

    def scale(self, values: Floats, transform: Transform = LINEAR) -> Scale:
        """Spaced as the transform, if the limits allow it.

        Without one, values on both sides of zero diverge from it, and skewed ones are spaced by their logs.
        """
        # Counts of 0 take the lowest colour.
        cmap, (least, most) = VALUE_COLOURS, robust_limits(values[values > 0] if transform is LOG else values)
        floor, ceiling = (float(transform.inverse(np.array(bound))) for bound in transform.bounds)
        if np.isfinite(transform.bounds).any():
            near = _NEAR_A_BOUND * (most - least)
            least, most = floor if least < floor + near else least, ceiling if most > ceiling - near else most
            cmap = AMOUNT_COLOURS if transform is SQRT and least == 0 else cmap
        if self.low is None and self.high is None and min(-least, most) > 0.25 * (most - least):
            cmap, least, most = DIVERGING_COLOURS, -max(-least, most), max(-least, most)
        low, high = least if self.low is None else self.low, most if self.high is None else self.high
        if high <= low:
            pad = max(abs(low), abs(high)) / 100 or 1.0
            low, high = high - pad if self.low is None else low, low + pad if self.high is None else high
        is_skewed = np.count_nonzero(values < high / 8) > np.count_nonzero(values >= high / 8)
        if transform is LINEAR and is_skewed and 0 < low < high / _RATIO_FOR_LOG_SCALE:
            transform = LOG
        if not np.isfinite([transform.threshold(low), transform.threshold(high)]).all():
            transform = LINEAR
        open_ends = _OPEN_ENDS[low > floor, high < ceiling]
        return Scale(colormaps.get_cmap(self.cmap or cmap), float(low), float(high), transform, open_ends)


def robust_limits(values: Floats) -> tuple[float, float]:
    """Limits that outliers do not set."""
    finite = values[np.isfinite(values)]
    if finite.size == 0:
        return 0.0, 1.0
    low, high = np.percentile(finite, [0.5, 99.5]).tolist()
    if low == high:
        low, high = float(finite.min()), float(finite.max())
    return (low, high) if low < high else (low, low + max(abs(low), 1.0))


def std_scale(stds: Floats, of_values: Transform = LINEAR) -> Scale:
    """Gaps may be a small share of the map, so only the very largest stds are cut off.

    Where the values are spaced as skewed ones, so are their stds.
    """
    is_log = of_values is LOG
    has_zeros, stds = (stds == 0).any(), stds[(stds > 0) & np.isfinite(stds)]
    least, most = np.percentile(stds, [1, 99.7]) if stds.size else (0.0, 1.0)
    if not has_zeros and (0 if is_log else most / 2) < least < most:
        return Scale(colormaps[STD_COLOURS], float(least), float(most), LOG if is_log else LINEAR, "both")
    return Scale(
        colormaps[STD_COLOURS], 0.0, float(most), SQRT if of_values in (LOG, SQRT) else LINEAR, "max"
    )
