"""The free numbers of a raster model, their limits, and the weak prior that steadies small samples."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import special

from geogmrf.model import defaults
from geogmrf.model.parameters import Level, RasterLayer

Floats = NDArray[np.float64]

# The places of a level's numbers. Each further layer's log range follows the first's.
LOG_STD, BALANCE, SHEAR, CORNERS, LOG_RANGE = range(5)


@dataclass(frozen=True)
class Parameters:
    """For each level: the log of its std, three numbers of anisotropy, and each layer's log range.

    For the diffusion tensor in cells, the balance is log(xx / yy) and the shear is artanh(xy / √(xx yy)).
    The third number sets the diagonal neighbours' share. The noise variance comes last, and is not a log,
    so that it can reach 0.
    """

    spacings: tuple[int, ...]
    depth: int
    """The layers of the finest level. The others have one."""
    aspect: float
    """The cells' width over their height."""
    extent: int
    support: float = 1.0
    """How many cells a usual observation is the mean of."""
    area: float = np.inf
    """Over which the observations are spread, in cells."""

    @cached_property
    def parts(self) -> list[slice]:
        ends = np.cumsum([0, LOG_RANGE + self.depth, *[LOG_RANGE + 1] * (len(self.spacings) - 1)]).tolist()
        return [slice(start, stop) for start, stop in pairwise(ends)]

    @property
    def usual_balances(self) -> tuple[float, float]:
        """Isotropy on the map and in cells, ascending. Cells often have the shape that suits a field."""
        on_map = -2 * float(np.log(self.aspect))
        return min(on_map, 0), max(on_map, 0)

    def level(self, number: int, values: Floats) -> Level[RasterLayer]:
        xx, yy, xy = np.exp(values[BALANCE] / 2), np.exp(-values[BALANCE] / 2), np.tanh(values[SHEAR])
        # Below √(xx yy), which is 1, this keeps the layer positive definite.
        corners = 1 - (1 - xy**2) * special.expit(np.log(2) - values[CORNERS])
        weights = np.array([xx - corners, yy - corners, (corners + xy) / 2, (corners - xy) / 2])
        weights /= 2 * weights.sum()
        # A layer is strength * (kappa² - Laplacian), where the weights give a quarter of a Laplacian.
        kappa_squared = 8 / np.exp(2 * values[LOG_RANGE:])
        gain_at_zero = np.sqrt(1 / (1 + 4 * np.pi * (1 / kappa_squared).sum())) / np.exp(values[LOG_STD])
        strengths = gain_at_zero ** (1 / kappa_squared.size) / kappa_squared
        layers = [
            RasterLayer(float(strength * (square + 4)), float(-4 * strength), tuple(weights.tolist()))
            for strength, square in zip(strengths, kappa_squared, strict=True)
        ]
        return Level(tuple(layers), self.spacings[number])

    def levels(self, values: Floats) -> tuple[Level[RasterLayer], ...]:
        return tuple(self.level(number, values[part]) for number, part in enumerate(self.parts))

    @property
    def longest_range(self) -> float:
        """Of the coarsest level, in its own cells. Alone, it must be able to span the raster."""
        return max(defaults.RANGE_LIMITS[1], self.extent / self.spacings[-1])

    @cached_property
    def limits(self) -> Floats:
        """Shape (2, parameters)."""
        anisotropy, rows = np.outer(defaults.ANISOTROPY_LIMITS, [-1, 1]), []
        anisotropy[0] += self.usual_balances
        for number in range(len(self.spacings)):
            longest = self.longest_range if number == len(self.spacings) - 1 else defaults.RANGE_LIMITS[1]
            rows += [
                np.log(defaults.LEVEL_STD_LIMITS),
                *anisotropy,
                np.log([defaults.RANGE_LIMITS[0], longest]),
            ]
            rows += [np.log(defaults.FURTHER_LAYER_RANGE_LIMITS)] * (self.depth - 1 if number == 0 else 0)
        return np.array([*rows, (0, defaults.LEVEL_STD_LIMITS[1] ** 2)]).T

    def start(self, stds: Floats, balance: float, noise_variance: float) -> Floats:
        values = np.zeros(self.parts[-1].stop + 1)
        for part, std in zip(self.parts, stds, strict=True):
            values[part][[LOG_STD, BALANCE, LOG_RANGE]] = np.log(std), balance, np.log(defaults.USUAL_RANGE)
        values[-1] = noise_variance
        return np.clip(values, *self.limits)

    def deepened(self, shallow: Floats) -> Floats:
        """Add this depth's further layers to the parameters of a model with one."""
        return np.insert(
            shallow, LOG_RANGE + 1, np.full(self.depth - 1, np.log(defaults.FURTHER_LAYER_RANGE))
        )

    def for_sparse_data(self, values: Floats) -> Floats:
        """Hand the second level's work to the finest, which a fit would otherwise leave idle."""
        values, (finest, *others) = values.copy(), self.parts
        if others:
            values[finest.start] = max(values[finest.start], values[others[0].start])
            values[finest.start + LOG_RANGE : finest.stop] = np.log(defaults.RANGE_LIMITS[1])
            values[others[0].start] -= defaults.LEVEL_STD_STEP
        return np.clip(values, *self.limits)

    def _far_std(self, values: Floats) -> tuple[float, Floats]:
        """The log of an observation's std far from all others, and its gradient.

        Each level adds its variance, less what an area averages out, and the error it leaves in the mean.
        """
        starts, slope = np.array([part.start for part in self.parts]), np.zeros(values.size)
        # The integral of the correlation, in cells.
        patches = np.pi / 2 * (np.exp(values[starts + LOG_RANGE]) * self.spacings) ** 2
        shares = patches / (patches + [[self.support - 1], [self.area]])
        variances = np.exp(2 * values[starts + LOG_STD]) * shares
        slope[starts + LOG_STD], slope[starts + LOG_RANGE] = (
            variances.sum(axis=0),
            (variances * (1 - shares)).sum(axis=0),
        )
        return float(np.log(variances.sum() / defaults.FAR_STD**2)) / 2, slope / variances.sum()

    def penalty(self, values: Floats) -> tuple[Floats, Floats]:
        """A and b, where the negative log prior is half the squared norm of A values - b."""
        unit, usual_range = np.eye(self.parts[-1].stop + 1), np.log(defaults.USUAL_RANGE)
        terms: list[tuple[Floats, float, float]] = []
        for finer, part in pairwise([None, *self.parts]):
            own = unit[part]
            if len(self.spacings) > 1:
                terms.append((own[LOG_RANGE], usual_range, defaults.RANGE_SPREAD))
            terms += [(further, 0, defaults.FURTHER_LAYER_RANGE_SPREAD) for further in own[LOG_RANGE + 1 :]]
            centres = float(np.clip(values[part][BALANCE], *self.usual_balances)), 0, 0
            terms += zip(own[BALANCE:LOG_RANGE], centres, defaults.ANISOTROPY_SPREADS, strict=True)
            if finer is not None:
                stds = (
                    defaults.LEVEL_STD_STEP,
                    *np.multiply(defaults.ANISOTROPY_SPREADS, defaults.ANISOTROPY_STEP),
                )
                terms += zip(own[:LOG_RANGE] - unit[finer][:LOG_RANGE], [0] * LOG_RANGE, stds, strict=True)
        coarsest = self.parts[-1].start
        if coarsest and values[coarsest] > np.log(defaults.COARSEST_STD):
            terms.append((unit[coarsest], np.log(defaults.COARSEST_STD), defaults.COARSEST_SPREAD))
        excess, slope = self._far_std(values)
        if excess > 0:
            terms.append((slope, float(slope @ values) - excess, defaults.FAR_STD_SPREAD))
        rows, means, spreads = map(np.array, zip(*terms, strict=True))
        return rows / spreads[:, None], means / spreads
