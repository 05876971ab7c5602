"""How much the data vary from place to place among points, which scales the errors of a fill.

Roughness is the local mean square of the innovations: each value's surprise given earlier ones, which
under a stationary model are independent with variance 1.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from geogmrf.model import point_defaults as defaults

Floats = NDArray[np.float64]

_BATCH = 1 << 15


class Innovations(NamedTuple):
    cells: Floats
    """Their positions."""
    values: Floats
    shares: Floats
    """Of their variance, that which is not due to known noise."""

    def fitted_weight(self) -> float:
        """With which those around each predict its size best. 0 if that is no better than chance."""
        sums = self._sums(self.cells, skip=1)

        def log_likelihood(weight: float) -> float:
            variances = 1 + self.shares * (_roughness(sums, weight) - 1)
            # Student's t, since roughness is itself uncertain, and one wild value must not decide.
            return -np.sum(np.log(variances) + 9 * np.log1p(self.values**2 / (6 * variances))) / 2

        best = max(defaults.ROUGHNESS_WEIGHTS, key=log_likelihood)
        return best if log_likelihood(best) > log_likelihood(0) + defaults.ROUGHNESS_PRICE else 0.0

    def local_std(self, cells: Floats, weight: float) -> Floats:
        """The factor on the field's errors and the model's noise. It returns to 1 away from the data."""
        return np.sqrt(_roughness(self._sums(cells, skip=0), weight)) if weight else np.ones(len(cells))

    def _sums(self, cells: Floats, skip: int) -> Floats:
        """Of the excess variance and of the evidence around each position, without the ``skip`` nearest."""
        tree, sums = KDTree(self.cells), np.zeros((2, len(cells)))
        if tree.n <= defaults.ROUGHNESS_COUNT:
            return sums
        reach = tree.query(self.cells, [defaults.ROUGHNESS_REACH + 1])[0][:, 0] + 1
        terms = self.shares * (self.values**2 - 1), self.shares**2
        for start in range(0, len(cells), _BATCH):
            part = slice(start, start + _BATCH)
            distances, near = tree.query(cells[part], np.arange(skip, defaults.ROUGHNESS_COUNT) + 1)
            # The taper makes the sums continuous where one neighbour takes another's place.
            weights = (1 - (distances / (distances[:, -1:] + 1)) ** 4) / (1 + (distances / reach[near]) ** 2)
            sums[:, part] = [(weights * term[near]).sum(axis=1) for term in terms]
        return sums


def _roughness(sums: Floats, weight: float) -> Floats:
    return np.clip(1 + weight * sums[0] / (1 + weight * sums[1]), *defaults.ROUGHNESS_LIMITS)
