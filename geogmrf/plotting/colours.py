"""The colour scales of one result, fitted to the places that its data inform."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from geogmrf.io.base import Result
from geogmrf.plotting.contents import Quantity
from geogmrf.plotting.drawing.footprints import Ids
from geogmrf.plotting.drawing.raster_layout import RasterLayout
from geogmrf.plotting.drawing.scales import LINEAR, Colouring, Scale, robust_limits, std_scale
from geogmrf.plotting.drawing.viewport import Floats
from geogmrf.plotting.slices import ResultSlice

# Data inform a place whose std is below this share of the observations' own spread.
_INFORMED = 0.7


@dataclass(frozen=True, eq=False)
class Scales:
    """Each is fitted when first used. They never change, and neither does the result that they belong to."""

    quantity: Quantity
    colouring: Colouring
    result: Result
    shown: ResultSlice
    """Any one of the result's slices."""
    places: Ids | None = None
    """Of that slice, to fit to in place of the whole result."""

    @cached_property
    def value(self) -> Scale:
        return self.colouring.scale(self._informed_values, self.quantity.transform or LINEAR)

    @cached_property
    def std(self) -> Scale:
        return self._std_scale(self._moments["posterior_std"])

    @cached_property
    def predictive_std(self) -> Scale:
        return self._std_scale(self._sample(["predictive_std"])[0])

    def _sample(self, names: list[str]) -> list[Floats]:
        shown, layout = self.shown, self.shown.layout
        if self.places is not None:
            return shown.read(names, self.places)
        if isinstance(layout, RasterLayout) and any(len(labels) > 1 for labels in layout.stack.values()):
            return layout.sample_stack(self.result, names)
        if shown.stations is None:
            return shown.read(names, layout.sample())
        # A sample of cells would miss most stations.
        return shown.read(names, np.append(layout.sample(), shown.stations.ids), exact=True)

    def _std_scale(self, stds: Floats) -> Scale:
        # Far from all data a std can dwarf the values, and would leave the rest of the map black.
        informed = stds[self._is_informed & (stds > 0)]
        usual = 2 * robust_limits(informed)[1] if informed.size else 0
        telling = stds[stds <= max(float(np.ptp(robust_limits(self._informed_values))), usual)]
        return std_scale(telling if (telling > 0).any() else stds, self.value.spacing)

    @cached_property
    def _moments(self) -> dict[str, Floats]:
        names = [name for name in ("posterior_mean", "posterior_std", "is_observed") if name in self.result]
        return dict(zip(names, self._sample(names), strict=True))

    @cached_property
    def _informed_values(self) -> Floats:
        if "posterior_mean" not in self.result:
            return self._sample(["filled"])[0]
        means = self._moments["posterior_mean"][self._is_informed]
        # A polygon keeps a value that looks wrong, and among a few hundred that would set a limit.
        wrong = self.shown.variable("posterior_mean", np.array([*self.shown.suspects], np.int64), True)
        return means[~np.isin(means, wrong)]

    @cached_property
    def _is_informed(self) -> NDArray[np.bool_]:
        mean, std = self._moments["posterior_mean"], self._moments.get("posterior_std")
        observed = (self._moments.get("is_observed", 0) == 1) & np.isfinite(mean)
        if std is None or np.count_nonzero(observed) < 2:
            return np.isfinite(mean)
        transform = self.quantity.transform or LINEAR
        low, high = map(transform.threshold, np.percentile(mean[observed], [16, 84]))
        with np.errstate(divide="ignore", invalid="ignore"):
            return observed | (transform.forward_noise(mean, std) < _INFORMED * (high - low) / 2)
