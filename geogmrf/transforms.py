"""Scales on which skewed or bounded data are closer to Gaussian, and the way back.

Everything here is elementwise, so it applies to any block of an array.
"""

from abc import ABC, abstractmethod
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import special

Array: TypeAlias = NDArray[np.float64]

# Of the intervals that are reported and scored.
LEVEL = 0.95
TAILS = ((1 - LEVEL) / 2, (1 + LEVEL) / 2)


class Transform(ABC):
    """An increasing map from the data's scale to the model's."""

    name: str | None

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
                f"transform={self.name!r} needs {needs}, but {int(outside.sum())} are not. {remedy}"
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
    name = "logit"

    def forward(self, values: Array) -> Array:
        self._refuse(
            (values <= 0) | (values >= 1),
            "values strictly between 0 and 1",
            "Divide percentages by 100, and move exact 0 and 1 inwards, as with clip(0.001, 0.999).",
        )
        return special.logit(values)

    def inverse(self, values: Array) -> Array:
        return special.expit(values)

    def forward_noise(self, values: Array, noise_std: float | Array) -> float | Array:
        return noise_std / (values * (1 - values))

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
        return special.logit(np.clip(value, 0, 1))


TRANSFORMS: dict[str | None, Transform] = {t.name: t for t in (Identity(), Log(), SquareRoot(), Logit())}


def get_transform(name: str | None) -> Transform:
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
