"""The likelihood of a Matérn model of points, block by block, with the mean and covariates integrated out."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geogmrf.fitting.newton import Derivatives
from geogmrf.geometry.blocks import Block
from geogmrf.model import matern, point_defaults
from geogmrf.model.parameters import Matern, PointLayer
from geogmrf.model.point_data import PointData
from geogmrf.model.point_prior import whitening

Floats = NDArray[np.float64]

# The vector holds the log of each part's variance and range, the logs of the variances of the noise and at
# the micro-scale, and a and b. A squared distance is d'Md, with M = [[c + a, b], [b, c - a]] and det M = 1.
N_PARTS = len(point_defaults.SMOOTHNESSES)
VARIANCES, RANGES = slice(0, N_PARTS), slice(N_PARTS, 2 * N_PARTS)
NOISE, MICRO, STRETCH, SHEAR = range(2 * N_PARTS, 2 * N_PARTS + 4)


def layer_of(vector: Floats) -> PointLayer:
    a, b = vector[STRETCH], vector[SHEAR]
    ratio = float(np.sqrt(1 + a * a + b * b) + np.hypot(a, b))
    stds, ranges = np.exp(vector[VARIANCES] / 2), np.exp(vector[RANGES]) * ratio**0.5
    parts = tuple(map(Matern, stds.tolist(), ranges.tolist(), point_defaults.SMOOTHNESSES))
    azimuth = float(-np.degrees(np.arctan2(b, a)) / 2 % 180)
    return PointLayer(parts, float(np.exp(vector[MICRO] / 2)), ratio, azimuth)


class Term(NamedTuple):
    """The density of a block's own entries given the earlier ones around it."""

    data: PointData
    n_earlier: int
    squares: Floats
    """Of shape (3, entries, entries): what c, a and b multiply in the squared distance."""
    level: float = 0.0
    """The variance of a constant and of coefficients that only these entries have."""

    @classmethod
    def of(cls, block: Block, data: PointData, coordinates: Floats) -> "Term":
        members = block.without_later().members
        east, north, *up = (np.subtract.outer(axis, axis) for axis in coordinates[members].T)
        across, along = east**2 + sum(axis**2 for axis in up), north**2
        return cls(
            data[members], block.own.start, np.array([across + along, across - along, 2 * east * north])
        )


class _Whitened:
    def __init__(self, term: Term, vector: Floats) -> None:
        self.term, self._vector, sizes = term, vector, np.exp(vector[: MICRO + 1])
        a, b = vector[STRETCH], vector[SHEAR]
        self._c = np.sqrt(1 + a * a + b * b)
        self._squared = self._c * term.squares[0] + a * term.squares[1] + b * term.squares[2]
        distances = np.sqrt(self._squared)
        self._parts = [
            matern.correlation_and_slope(distances, *own)
            for own in zip(sizes[RANGES], point_defaults.SMOOTHNESSES, strict=True)
        ]
        self._is_same = distances == 0
        matrix: Any = sum(size * part[0] for size, part in zip(sizes, self._parts, strict=False))
        if term.level:
            matrix += term.level * term.data.columns[:, 1:] @ term.data.columns[:, 1:].T
        matrix[self._is_same] += sizes[MICRO] + matern.JITTER * sizes[VARIANCES].sum()
        matrix.flat[:: len(matrix) + 1] += term.data.noise(sizes[NOISE])
        self.whitening = whitening(matrix)
        self.columns = self.whitening @ term.data.columns

    def derivatives(self, combinations: Floats) -> tuple[Floats, Floats]:
        """The gradient, and a root of the average information. The first combination is the residual."""
        n, vector, (plain, stretch, shear) = self.term.n_earlier, self._vector, self.term.squares
        rows, white = self.whitening[n:], self.columns @ combinations
        earlier, own = self.whitening[:n].T @ white[:n], rows.T @ white[n:]
        # The gradient is half the sum of these weights times the covariance's derivative.
        weights = (own + 2 * earlier) @ own.T - rows.T @ rows
        probe, sizes = own[:, 0] + 2**0.5 * earlier[:, 0], np.exp(vector[: MICRO + 1])
        by_square = sum(size * part[1] for size, part in zip(sizes, self._parts, strict=False))
        by_square /= -2 * self._squared - self._is_same
        matrices = [
            *(part[0] for part in self._parts),
            *(part[1] for part in self._parts),
            np.diag(self.term.data.shares),
            self._is_same.astype(np.float64),
            by_square * (stretch + vector[STRETCH] / self._c * plain),
            by_square * (shear + vector[SHEAR] / self._c * plain),
        ]
        factors = np.concatenate([sizes[VARIANCES], sizes[VARIANCES], sizes[NOISE:], [1, 1]])
        gradient = np.array([np.vdot(weights, matrix) for matrix in matrices]) / 2
        return factors * gradient, factors[:, None] * np.array([each @ probe for each in matrices]) @ rows.T


class Evaluation:
    """The log likelihood at ``vector``, plus the log of the ``prior``."""

    def __init__(self, terms: Sequence[Term], prior: "Prior", vector: Floats) -> None:
        self.vector, self._prior, self._data = vector, prior, terms[0].data
        self.terms = [_Whitened(term, vector) for term in terms]
        data, self._noise = self._data, np.exp(vector[NOISE])
        columns = np.vstack([each.columns[each.term.n_earlier :] for each in self.terms])
        mean, root = data.regression(columns, self._noise)
        self._combinations = np.block([[1, np.zeros(mean.size)], [-mean[:, None], root]])
        residual = self._combinations[:, 0]
        self.innovations = columns @ residual
        within = residual @ (data.within[0] + data.within[1] / self._noise) @ residual
        squares = self.innovations @ self.innovations + within + data.prior_precision @ mean**2
        logdet = sum(np.log(each.whitening.diagonal()[each.term.n_earlier :]).sum() for each in self.terms)
        logdet += np.linalg.slogdet(root)[1] - data.n_within * vector[NOISE] / 2
        self.value = float(logdet - squares / 2 + prior.at(vector)[0])

    @cached_property
    def derivatives(self) -> Derivatives:
        gradients, roots = zip(*(each.derivatives(self._combinations) for each in self.terms), strict=True)
        gradient, root = np.sum(gradients, axis=0), np.hstack(roots)
        information, n_within = root @ root.T / 2, self._data.n_within
        within = np.vdot(self._combinations, self._data.within[1] @ self._combinations) / self._noise
        gradient[NOISE] += (within - n_within) / 2
        information[NOISE, NOISE] += (within + n_within) / 4
        prior = self._prior.at(self.vector)[1]
        return Derivatives(gradient + prior.gradient, information + prior.information)

    def gain_over(self, other: "Evaluation") -> float:
        return self.value - other.value


class Prior(NamedTuple):
    """Gaussians on each parameter, and a well for the total variance."""

    centres: Floats
    spreads: Floats
    totals: tuple[float, float]
    """The least and the most that the data's own variance may be taken as."""

    def at(self, vector: Floats) -> tuple[float, Derivatives]:
        errors = (vector - self.centres) / self.spreads
        variances = np.exp(vector)
        variances[RANGES] = variances[STRETCH:] = 0
        # Smooth data push the total with a force that grows with their number, so the well has steep walls.
        excess, walls = np.log(variances.sum() / self.totals), np.log(point_defaults.TOTAL_WALLS)
        beyond = np.maximum(excess / walls, 0)
        errors = np.append(errors, excess.mean() / point_defaults.TOTAL_SPREAD + np.sign(walls) @ beyond**5)
        slope = 1 / point_defaults.TOTAL_SPREAD + 5 * beyond**4 @ (1 / abs(walls))
        slopes = np.vstack([np.diag(1 / self.spreads), slope * variances / variances.sum()])
        return float(-errors @ errors / 2), Derivatives(-errors @ slopes, slopes.T @ slopes)
