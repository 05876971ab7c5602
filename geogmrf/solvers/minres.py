"""The preconditioned minimal residual method, for symmetric matrices that are not definite."""

from collections.abc import Callable, Iterable

import numpy as np

from geogmrf.kernels.device import Batch, blend, dot, zero_rows
from geogmrf.kernels.recycling import recycling
from geogmrf.solvers.cg import MAX_ITERATIONS, ConvergenceError, Solution


@recycling()
def minres(
    multiply: Callable[[Batch], Batch],
    precondition: Callable[[Batch], Batch],
    residual: Batch,
    *,
    absolute: float = 0.0,
    relative: float = 0.0,
    slowest: float = 1.0,
    x: Batch | None = None,
    steps: Iterable[int] = range(MAX_ITERATIONS),
) -> Solution:
    """As ``conjugate_gradients``, with a positive preconditioner M (Paige & Saunders 1975).

    The error, in the norm of inv(M), is at most √(r'Mr) over the eigenvalue of MA that is nearest to 0. That
    is taken from the singular values of the Lanczos matrix.
    """
    x = zero_rows(residual) if x is None else x
    direction = precondition(residual)
    norm = first = left = np.sqrt(abs(dot(residual, direction)))
    earlier, update, earlier_update = (zero_rows(residual) for _ in range(3))
    earlier_norm, rotations, columns = 1.0, [(1.0, 0.0)] * 2, list[tuple[float, float]]()
    for step in steps:
        if norm == 0 or (step == 0 and norm <= slowest * absolute):
            return Solution(x, slowest, step)
        image = multiply(direction)
        diagonal = dot(image, direction) / norm**2
        blend(earlier, -norm / earlier_norm, -diagonal / norm, residual)
        earlier, residual = residual, blend(earlier, 1, 1 / norm, image)
        del image
        following = precondition(residual)
        earlier_norm, norm = norm, np.sqrt(abs(dot(residual, following)))
        if not np.isfinite(norm):
            break
        # Givens rotations keep the Lanczos matrix triangular.
        (far_cos, far_sin), (cos, sin) = rotations
        pivot = cos * diagonal - far_cos * sin * earlier_norm
        near, length = sin * diagonal + far_cos * cos * earlier_norm, np.hypot(pivot, norm)
        rotations = [(cos, sin), (pivot / length, norm / length)]
        blend(earlier_update, -far_sin * earlier_norm / length, -near / length, update)
        earlier_update, update = update, blend(earlier_update, 1, 1 / earlier_norm / length, direction)
        blend(x, 1, pivot / length * left, update)
        left, direction = -norm / length * left, following

        columns.append((diagonal, norm))
        allowed = max(absolute, relative * first)
        if abs(left) <= slowest * allowed:
            slowest = min(slowest, _least_singular_value(*np.transpose(columns)))
            if abs(left) <= slowest * allowed:
                return Solution(x, slowest, step + 1)
    raise ConvergenceError(
        f"The solver did not converge in {len(columns)} iterations. Polygons that overlap may contradict "
        "each other: give them some noise_std."
    )


def _least_singular_value(diagonal: np.ndarray, below: np.ndarray) -> float:
    from scipy.linalg import eigvals_banded

    above = np.append(0, below[:-1])
    bands = [
        diagonal**2 + below**2 + above**2,
        below * (diagonal + np.roll(diagonal, -1)),
        below * np.roll(below, -1),
    ]
    least = eigvals_banded(bands[: diagonal.size], lower=True, select="i", select_range=(0, 0))[0]
    return float(np.sqrt(max(least, 1e-14)))
