"""One loop for every likelihood: solve with Gaussian stand-ins, and renew each from its own marginal."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from geogmrf.progress import track
from geogmrf.solvers.cg import ConvergenceError

Floats = NDArray[np.float64]

# Rounds after the first few take half steps, which ends a cycle.
FULL_ROUNDS, MAX_ROUNDS = 5, 50


class Gaussians(NamedTuple):
    """One for each of a likelihood's rows: pseudo-observations with their noise, or the field's marginals."""

    mean: Floats
    std: Floats


class Likelihood(Protocol):
    def start(self) -> Gaussians:
        """The first pseudo-observations."""

    def renewed(self, pseudo: Gaussians, field: Gaussians) -> Gaussians:
        """Better ones, from the marginals that ``pseudo`` gave."""

    def has_settled(self, before: Gaussians, after: Gaussians) -> bool:
        """Whether the marginals of two rounds give the same answers."""

    def given(self, field: Gaussians) -> Gaussians:
        """The pseudo-observations for independent rows with this prior."""


def reweighted(likelihood: Likelihood, marginals: Callable[[Gaussians], Gaussians]) -> Gaussians:
    """Pseudo-observations that agree with the ``marginals`` which they give."""
    pseudo, before = likelihood.start(), None
    for number in track(iter(range(MAX_ROUNDS)), "Reweighting"):
        field = marginals(pseudo)
        renewed = likelihood.renewed(pseudo, field)
        pseudo = renewed if number < FULL_ROUNDS else _halfway(pseudo, renewed)
        if before is not None and likelihood.has_settled(before, field):
            return pseudo
        before = field
    raise ConvergenceError(
        f"The weights of the counts or bounded values did not settle in {MAX_ROUNDS} rounds. "
        "If a model was given, fit one to these data."
    )


def _halfway(first: Gaussians, second: Gaussians) -> Gaussians:
    """In their natural parameters."""
    precisions = np.array([first.std, second.std]) ** -2
    return Gaussians(np.average([first.mean, second.mean], 0, precisions), precisions.mean(axis=0) ** -0.5)
