"""A stack's solver and variance, on given covariances between slices: against dense algebra, and in steps."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from dense_raster import kriged
from raster_models import dense_factor, raster_model
from scipy import sparse

import geogmrf
from geogmrf.geometry.grid import Grid
from geogmrf.inference.field_posterior import LinearObservations
from geogmrf.inference.solver import DRAW_TOLERANCE, Solver
from geogmrf.kernels.device import CPU, gpu
from geogmrf.model.observations import Observations
from geogmrf.model.raster_prior import raster_prior
from geogmrf.samples import cloud_mask
from geogmrf.stacks.bases import SLOW, slow_combinations
from geogmrf.stacks.posterior import coupled_posterior
from geogmrf.stacks.prior import with_free_trend
from geogmrf.stacks.variance import FIRST_DRAWS

SHAPE = (12, 13)


def chain(n, memory):
    """The root of a first-order autoregression's precision."""
    step = (1 - memory**2) ** -0.5
    return sparse.diags_array([[1, *[step] * (n - 1)], [-memory * step] * (n - 1)], offsets=[0, -1]).tocsr()


def gaps_of(kind, n, shape=SHAPE):
    """Moving gaps last three dates."""
    gaps = np.stack([cloud_mask(shape, 0.4, 4, 0 if kind == "shared" else day // 3) for day in range(n)])
    gaps[1::3] |= kind == "empty"
    return gaps.reshape(n, -1)


def posterior_of(
    gaps, memories=(0.9, 0.97, 0.5), noise_std=0.0, shape=SHAPE, device=CPU, known=None, **keywords
):
    """With one slice's prior, and the roots between slices."""
    model = raster_model(noise_std=noise_std)
    one = with_free_trend(raster_prior(model, Grid(shape), device=device, margin=2))
    roots = [chain(len(gaps), memory) for memory in memories]
    values = np.where(gaps, np.nan, 0.2 * np.random.default_rng(0).normal(size=gaps.shape))
    slices = [
        Observations(own, noise_std=None if known is None else known[i]) for i, own in enumerate(values)
    ]
    return coupled_posterior(model, one, roots, np.ones(len(gaps)), slices, **keywords), one, roots


def draw_steps(solver):
    return solver.solve(solver.precision.perturbation(0, range(1)), DRAW_TOLERANCE).iterations


def assert_is_dense(posterior, one, roots):
    levels = np.split(dense_factor(one)[one.cells], [level.start for level in one.levels[1:]], axis=1)
    root = np.hstack([np.kron(np.linalg.inv(a.toarray()), own) for a, own in zip(roots, levels, strict=True)])
    values, noise_std = posterior.observations.values, posterior.noise_std
    seen = ~np.isnan(values)
    mean, covariance = kriged(root, root[seen], values[seen], np.diag(noise_std[seen] + 1e-7))
    judged = ~seen | (noise_std > 0)
    std = np.sqrt(covariance.diagonal()[judged])
    assert np.sqrt(np.mean(((posterior.mean - mean)[judged] / std) ** 2)) < 0.02
    errors = posterior.std(0.02)[judged] / std - 1
    assert np.median(abs(errors)) < 0.025 and abs(errors.mean()) < 0.012 and abs(errors).max() < 0.2


@pytest.mark.parametrize("noise_std", [0.0, 0.1])
@pytest.mark.parametrize("kind", ["moving", "shared", "empty"])
def test_the_mean_and_std_are_those_of_dense_algebra(kind, noise_std):
    assert_is_dense(*posterior_of(gaps_of(kind, 6), noise_std=noise_std))


def test_slices_with_the_same_gaps_and_unlike_noise_are_not_combined():
    gaps = gaps_of("shared", 4)
    known = np.random.default_rng(0).choice([1e-4, 0.3], gaps.shape)
    known[0], known[1] = 0, 0.3
    posterior, one, roots = posterior_of(gaps, known=known)
    assert_is_dense(posterior, one, roots)
    assert draw_steps(posterior.solver) <= 16


def test_combinations_have_the_diagonal_blocks_of_the_joint_precision():
    gaps, shape = gaps_of("empty", 4, (5, 6)), (5, 6)
    one = posterior_of(gaps, shape=shape)[1]
    rows = sparse.block_diag([sparse.random_array((2, one.levels[1].n_rows), density=0.5, rng=0)] * 4, "csr")
    far = LinearObservations(rows, np.ones(8), np.zeros((8, 0)), sparse.eye_array(8), 4 * one.levels[1].start)
    solver = posterior_of(gaps, noise_std=0.1, shape=shape, linear=[far])[0].solver
    basis, identity = solver.basis, np.eye(solver.precision.size)
    whole = basis.mix(basis.columns.T, solver.precision.times(basis.mix(basis.columns, identity)))
    slices = np.concatenate([np.arange(4).repeat(level.n_rows) for level in one.levels])
    expected = whole * (slices[:, None] == slices)
    np.testing.assert_allclose(basis.precision.times(identity), expected, atol=1e-9 * whole.max())
    np.testing.assert_allclose(
        basis.mix(solver.inverse, basis.mix(basis.columns, identity)), identity, atol=1e-9
    )


@pytest.mark.parametrize("n", [12, 150])
@pytest.mark.parametrize("kind", ["moving", "shared", "empty"])
def test_steps_stay_few_for_long_and_strongly_coupled_stacks(kind, n):
    solver = posterior_of(gaps_of(kind, n), (0.99, 0.998, 0.5))[0].solver
    assert draw_steps(solver) <= 16 and solver.mean_iterations <= 40


@pytest.mark.parametrize("noise_std", [0.0, 0.1])
def test_bands_that_share_their_gaps_cost_what_they_would_apart(noise_std):
    posterior = posterior_of(gaps_of("shared", 3), (0.99, 0.99, 0.5), noise_std)[0]
    posterior.std()
    assert posterior.solver.n_slow == 0 and draw_steps(posterior.solver) <= 4
    assert posterior._variance.n_draws == FIRST_DRAWS


def test_slow_combinations_are_few_and_leave_no_slow_mode():
    precision, order = (chain(100, 0.999).T @ chain(100, 0.999)).tocsr(), np.arange(100)
    frame = np.hstack([np.eye(100), slow_combinations([precision], order).toarray()])
    frame /= np.sqrt((frame * (precision @ frame)).sum(axis=0))
    values = np.linalg.eigvals(frame @ frame.T @ precision).real
    assert frame.shape[1] < 170 and values.min() >= SLOW and values.max() < 5
    assert not slow_combinations([sparse.eye_array(100, format="csr")], order).shape[1]


def test_an_empty_date_between_flat_slices_is_filled_from_their_levels():
    days, cells = np.arange(15.0), 30.0 * np.arange(12)
    truth = xr.DataArray(np.sin(days / 3), {"time": days}).expand_dims(y=cells, x=cells, axis=(1, 2))
    filled = geogmrf.interpolate(truth.where(truth.time % 4 != 2), std=False).filled
    assert abs(filled - truth).max() < 0.1


def test_empty_slices_are_left_out_of_the_solve_and_drawn_with_their_variance():
    gaps = gaps_of("moving", 5)
    gaps[3:] = True
    posterior = posterior_of(gaps, is_empty=gaps.all(axis=1))[0]
    solver = posterior.solver
    assert 5 * solver.elimination.observed.precision.size == 3 * solver.precision.size
    ratios = posterior.anomalies(256, 0).std(axis=0)[gaps.ravel()] / posterior.std()[gaps.ravel()]
    assert abs(ratios.mean() - 1) < 0.03 and abs(ratios - 1).max() < 0.3
    rhs = solver.precision.perturbation(0, range(1)).astype(np.float64)
    iterated = Solver(solver.precision, solver.preconditioner).solve(rhs.copy(), 1e-5).x
    np.testing.assert_allclose(solver.solve(rhs, 1e-5).x, iterated, atol=1e-2)


def test_an_empty_slice_keeps_the_mean_that_a_bias_gives_the_prior():
    gaps = gaps_of("moving", 3)
    gaps[2] = True
    posterior, one, roots = posterior_of(gaps)
    bias = np.random.default_rng(0).normal(size=one.n_fine)
    one = replace(one, levels=[replace(one.levels[0], bias=bias), *one.levels[1:]])
    slices = [*map(Observations, posterior.observations.values.reshape(3, -1))]
    solved, eliminated = (
        coupled_posterior(posterior.model, one, roots, np.ones(3), slices, is_empty=own).mean.reshape(3, -1)[
            2
        ]
        for own in (None, gaps.all(axis=1))
    )
    # Only the date's level is modelled differently.
    assert np.std(eliminated - solved) < 0.05 * np.std(solved - posterior.mean.reshape(3, -1)[2])


def test_the_gpu_agrees(cupy):
    gaps = gaps_of("empty", 5)
    is_last = np.arange(5) == 4
    on_host, on_gpu = (posterior_of(gaps, device=device, is_empty=is_last)[0] for device in (CPU, gpu()))
    std = on_host.std(0.1)
    assert (abs(on_gpu.mean - on_host.mean) <= 0.02 * std + 1e-9).all()
    np.testing.assert_allclose(on_gpu.std(0.1), std, 0.02)
