"""What the posteriors that solve for themselves have in common."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Sampling(ABC):
    mean: Floats

    @abstractmethod
    def anomalies(self, n: int, seed: int) -> Floats:
        """Draws less the mean, of shape (n, rows)."""

    def draws(self, n: int, seed: int = 0) -> Floats:
        draws = self.anomalies(n, seed)
        draws += self.mean
        return draws
