"""Scales on which skewed or bounded data are closer to Gaussian, and the way back.

Everything here is elementwise, so it applies to any block of an array.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import special

Array: TypeAlias = NDArray[np.float64]

# Of the intervals that are reported and scored.
LEVEL = 0.95
TAILS = ((1 - LEVEL) / 2, (1 + LEVEL) / 2)
# Tied least values that are this many times below the lower quartile of the rest may be a floor for zeros.
FLOOR_RATIO = 100


class Transform(ABC):
    """An increasing map from the data's scale to the model's."""

    name: str | None
    bounds = -np.inf, np.inf
    """On the model's scale. Beyond them the data stay at their least or greatest value."""

    @property
    def family(self) -> str | None:
        """The name without any number that was taken from the data."""
        return self.name and self.name.partition("(")[0]

    def suited_to(self, samples: Sequence[Array]) -> "Transform":
        """The one of its family for these values. Raises ValueError if a model of them would be absurd."""
        return self

    def censored_sides(self, values: Array) -> NDArray[np.int8]:
        """For values on the model's scale: -1 at the lower bound, 1 at the upper, and 0 elsewhere."""
        return (values >= self.bounds[1]).astype(np.int8) - (values <= self.bounds[0])

    def pins(self, values: Array, known_noise: Array) -> Array:
        """NaN but where a place read a bound, and so is at it. Known noise leaves that open."""
        return np.where((self.censored_sides(values) != 0) & ~(known_noise > 0), values, np.nan)

    @abstractmethod
    def forward(self, values: Array) -> Array:
        """Raises ValueError for values that the transform cannot take. NaN stays NaN."""

    @abstractmethod
    def inverse(self, values: Array) -> Array: ...

    @abstractmethod
    def forward_noise(self, values: Array, noise_std: float | Array) -> float | Array:
        """The noise of measured values on the model's scale, to first order."""

    @abstractmethod
    def moments(self, mean: Array, std: Array) -> tuple[Array, Array]:
        """The mean and std, on the data's scale, of a Gaussian on the model's."""

    @abstractmethod
    def threshold(self, value: float) -> float:
        """What the model's field must exceed for the data to exceed ``value``. May be infinite."""

    def quantile(self, mean: Array, std: Array, probability: float) -> Array:
        return self.inverse(mean + std * special.ndtri(probability))

    def exceedance(self, mean: Array, std: Array, threshold: float) -> Array:
        margin = mean - self.threshold(threshold)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(std == 0, margin > 0, special.ndtr(margin / std))

    def _refuse(self, outside: NDArray[np.bool_], needs: str, remedy: str) -> None:
        if outside.any():
            raise ValueError(
                f"transform={self.family!r} needs {needs}, but {int(outside.sum())} are not. {remedy}"
            )


class Identity(Transform):
    name = None

    def forward(self, values: Array) -> Array:
        return values

    def inverse(self, values: Array) -> Array:
        return values

    def forward_noise(self, values: Array, noise_std: float | Array) -> float | Array:
        return noise_std

    def moments(self, mean: Array, std: Array) -> tuple[Array, Array]:
        return mean, std

    def threshold(self, value: float) -> float:
        return value


class Log(Transform):
    name = "log"

    def forward(self, values: Array) -> Array:
        self._refuse(
            values <= 0, "positive values", "Mask them, or use transform='sqrt' for data with zeros."
        )
        return np.log(values)

    def suited_to(self, samples: Sequence[Array]) -> Transform:
        values = np.concatenate([own[own > 0] for own in samples])
        is_least = values == values.min(initial=np.inf)
        if 1 < is_least.sum() < values.size:
            rest = np.log(values[~is_least])
            lower, upper = np.quantile(rest, [0.25, 0.75])
            # Far out by Tukey's rule, and further below the rest than a detection limit would be.
            if np.log(values.min()) < lower - max(3 * (upper - lower), np.log(FLOOR_RATIO)):
                raise ValueError(
                    f"{is_least.sum()} values are {values.min():g}, far below the rest, as if zeros had been "
                    "raised to that. Under transform='log' the step down to them would give absurd fills. "
                    "Set them to 0 and use transform='sqrt', or mask them."
                )
        return self

    def inverse(self, values: Array) -> Array:
        return np.exp(values)

    def forward_noise(self, values: Array, noise_std: float | Array) -> float | Array:
        return noise_std / values

    def moments(self, mean: Array, std: Array) -> tuple[Array, Array]:
        expected = np.exp(mean + std**2 / 2)
        return expected, expected * np.sqrt(np.expm1(std**2))

    def threshold(self, value: float) -> float:
        return np.log(value) if value > 0 else -np.inf


class SquareRoot(Transform):
    """Where the model's field is negative the data are zero, as in a dry hour of a rain field."""

    name = "sqrt"
    bounds = 0.0, np.inf

    def forward(self, values: Array) -> Array:
        self._refuse(values < 0, "non-negative values", "Mask them, or raise them to zero with clip.")
        return np.sqrt(values)

    def inverse(self, values: Array) -> Array:
        return np.maximum(values, 0) ** 2

    def forward_noise(self, values: Array, noise_std: float | Array) -> float | Array:
        # A finite difference, because the slope is infinite at zero.
        return np.sqrt(values + noise_std) - np.sqrt(values)

    def moments(self, mean: Array, std: Array) -> tuple[Array, Array]:
        with np.errstate(divide="ignore", invalid="ignore"):
            z = np.clip(np.where(std == 0, np.where(mean > 0, np.inf, -np.inf), mean / std), -40, 40)
        positive, density = special.ndtr(z), np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        m2, s2 = mean**2, std**2
        first = (m2 + s2) * positive + mean * std * density
        second = (m2**2 + 6 * m2 * s2 + 3 * s2**2) * positive + mean * std * (m2 + 5 * s2) * density
        # Far above zero the difference of moments cancels, and the plain square's variance is exact.
        variance = np.where(z > 8, 4 * m2 * s2 + 2 * s2**2, second - first**2)
        return np.maximum(first, 0), np.sqrt(np.maximum(variance, 0))

    def threshold(self, value: float) -> float:
        return np.sqrt(value) if value >= 0 else -np.inf


class Logit(Transform):
    """log((y + shift) / (1 - y + shift)). A shift makes 0 and 1 finite, so that they can be bounds."""

    def __init__(self, shift: float = 0.0) -> None:
        self.shift, self.name = shift, f"logit({shift:g})" if shift else "logit"
        self.bounds = float(self._logit(np.zeros(()))), float(self._logit(np.ones(())))

    def _logit(self, values: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(values + self.shift) - np.log(1 - values + self.shift)

    def suited_to(self, samples: Sequence[Array]) -> Transform:
        """The shift is q1² / q3, from the quartiles of the other values' distances to 0 or 1."""
        distances = np.concatenate([np.minimum(own, 1 - own)[(own >= 0) & (own <= 1)] for own in samples])
        if self.shift or distances.all():
            return self
        lower, upper = np.quantile(distances[distances > 0], [0.25, 0.75]) if distances.any() else (0.5, 0.5)
        return Logit(float(f"{lower**2 / upper:.2g}"))

    def forward(self, values: Array) -> Array:
        self._refuse((values < 0) | (values > 1), "values between 0 and 1", "Divide percentages by 100.")
        if not self.shift:
            self._refuse(
                (values == 0) | (values == 1),
                "values strictly between 0 and 1, like those that the model was fitted to",
                "Fit it to data with an exact 0 or 1, or with a shift as in transform='logit(0.01)'.",
            )
        return np.where(
            values == 0, self.bounds[0], np.where(values == 1, self.bounds[1], self._logit(values))
        )

    def inverse(self, values: Array) -> Array:
        inner = np.clip(special.expit(values) * (1 + 2 * self.shift) - self.shift, 0, 1)
        return np.where(values <= self.bounds[0], 0, np.where(values >= self.bounds[1], 1, inner))

    def forward_noise(self, values: Array, noise_std: float | Array) -> float | Array:
        return noise_std * (1 + 2 * self.shift) / ((values + self.shift) * (1 - values + self.shift))

    def moments(self, mean: Array, std: Array) -> tuple[Array, Array]:
        # No closed form. Even steps stay accurate at a wide std, where Gauss-Hermite nodes do not.
        nodes = np.linspace(-7, 7, 71)
        weights = special.softmax(-(nodes**2) / 2)
        median = self.inverse(mean)
        first, second = np.zeros_like(median), np.zeros_like(median)
        for node, weight in zip(nodes, weights, strict=True):
            deviation = self.inverse(mean + node * std) - median
            first += weight * deviation
            second += weight * deviation**2
        return median + first, np.sqrt(np.maximum(second - first**2, 0))

    def threshold(self, value: float) -> float:
        return -np.inf if value < 0 else np.inf if value >= 1 else float(self._logit(np.array(value)))


TRANSFORMS: dict[str | None, Transform] = {t.name: t for t in (Identity(), Log(), SquareRoot(), Logit())}


def get_transform(name: str | None) -> Transform:
    if isinstance(name, str) and (shifted := re.fullmatch(r"logit\((\d+\.?\d*(e-\d+)?)\)", name)):
        return Logit(float(shifted[1]))
    if not isinstance(name, str | None) or name not in TRANSFORMS:
        raise ValueError(f"transform={name!r} is not known. Choose from {list(TRANSFORMS)}.")
    return TRANSFORMS[name]


def result_moments(
    transform: Transform, mean: Array, std: Array, noise_std: Array, known_noise: float | Array | None
) -> dict[str, Array]:
    """A result's mean and stds. ``known_noise`` is on the data's scale, and the rest on the model's."""
    posterior_mean, posterior_std = transform.moments(mean, std)
    predictive_std = transform.moments(mean, np.hypot(std, noise_std))[1]
    if known_noise is not None:
        predictive_std = np.where(np.isnan(known_noise), predictive_std, np.hypot(posterior_std, known_noise))
    return {
        "posterior_mean": posterior_mean,
        "posterior_std": posterior_std,
        "predictive_std": predictive_std,
    }
