"""The posterior of a field at points, by kriging from the observed places alone."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas
from scipy.spatial.distance import cdist

from geogmrf.geometry.blocks import Block, Blocks
from geogmrf.geometry.network import Points
from geogmrf.inference.extrapolation import limited_effects
from geogmrf.inference.field_posterior import Coefficients
from geogmrf.inference.sampling import Sampling
from geogmrf.kernels.memory import memory_advice
from geogmrf.kernels.threads import serial_blas, thread_imap
from geogmrf.model import matern, point_defaults
from geogmrf.model.observations import Observations
from geogmrf.model.parameters import Model, PointLayer
from geogmrf.model.point_data import Frame, PointData
from geogmrf.model.point_prior import PointPrior, covariance_matrix, whitening
from geogmrf.model.point_roughness import Innovations
from geogmrf.progress import track

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# Blocks in a thread's task, covariances in one product, and weights that are kept for draws.
_TASK, _PRODUCT, _KEPT = 32, 1 << 16, 1 << 26
# Places that tell how wide the smoothing is.
_SAMPLE = 256


class Neighbourhood(NamedTuple):
    """Some entries of the data, and the nodes that are predicted from them."""

    block: Block
    whitening: Floats
    nodes: Integers


def _blocks(layer: PointLayer, stretched: Floats, noise: Floats) -> Blocks:
    """Large enough to hold the places that the noise is averaged over."""
    near = point_defaults.NEAR_POSTERIOR
    blocks = Blocks(stretched, point_defaults.DENSE_POSTERIOR, near)
    if len(blocks) == 1:
        return blocks
    sample = np.linspace(0, len(stretched) - 1, _SAMPLE).astype(np.int64)
    most = round(np.clip((point_defaults.GROWTH_BUDGET / noise.size) ** 0.5, *point_defaults.GROWTH_LIMITS))
    count = near * most // point_defaults.NEAR_PER_SMOOTHED
    others = blocks.order[blocks.nearest(blocks.cells[sample], count + 1)[1]]
    distances = np.linalg.norm(stretched[others] - stretched[others[:, :1]], axis=2)
    shared = replace(layer, micro_std=0.0)
    # A mean gains from more places until the field differs among them by as much as its noise.
    precisions = np.cumsum(1 / (noise[others] + layer.micro_std**2), axis=1)
    smoothed = ((shared.sill - matern.covariance(shared, distances)) * precisions < 1).sum(axis=1)
    growth = min(round(np.quantile(smoothed, 0.75) * point_defaults.NEAR_PER_SMOOTHED / near), most)
    return blocks if growth < 2 else Blocks(stretched, point_defaults.DENSE_POSTERIOR, near, growth)


class PointPosterior(Sampling):
    """It answers as a FieldPosterior does, and may be shared between threads.

    With kriging weights W, the error at the nodes is S (f - W f - W e) - W k + u'(c - ĉ), for the field f,
    the model's noise e, known noise k, and local roughness S. Means and stds take only each node's own row
    of W. Draws and covariances take f from the prior at all nodes.
    """

    @memory_advice()
    @serial_blas()
    def __init__(self, model: Model, points: Points, observations: Observations, *, seed: int = 0) -> None:
        self.model, self.observations, self.seed = model, observations, int(seed) % 2**63
        self._layer: PointLayer = model.levels[0].layers[0]
        model_noise, self._nodes = (model.noise_std / model.scale) ** 2, observations.row_nodes
        is_used = np.isnan(observations.row_noise[~np.isnan(observations.values)]).any()
        data = PointData.of(observations, model.scale, self._layer.sill + is_used * model_noise)
        self._coordinates = Frame.of(points.places[data.nodes]).coordinates(points.places)
        self._stretched = matern.stretched(self._layer, self._coordinates)
        self._blocks = blocks = _blocks(self._layer, self._stretched[data.nodes], data.noise(model_noise))
        self._data = data = data[blocks.order]
        self._noise = data.noise(model_noise)
        cells = blocks.cells_of(self._stretched)
        homes, self._squares = blocks.homes(cells)
        self._by_home = np.argsort(homes, kind="stable")
        self._starts = np.searchsorted(homes[self._by_home], np.arange(len(blocks) + len(self._squares) + 1))

        whitened, shares, fitted, variance, from_known = self._krige()
        self._coefficients = mean, root = Coefficients(*data.regression(whitened, model_noise))
        innovations = Innovations(blocks.cells, whitened[:, 0] - whitened[:, 1:] @ mean, shares)
        self._roughness = innovations.local_std(cells, self._layer.roughness_weight)
        unexplained = data.design(observations.row_covariates) - fitted[self._nodes, 1:]
        self._effects, ignored = limited_effects(unexplained, mean, root, 1 if mean.size > 1 else np.inf)
        unexplained -= ignored
        self.mean = data.centre[0] + model.scale * (fitted[self._nodes, 0] + unexplained @ mean)
        variance = self._roughness**2 * np.maximum(variance - from_known, 0) + from_known
        self._std = model.scale * np.sqrt(variance[self._nodes] + (self._effects**2).sum(axis=1))
        known = observations.row_noise
        self.noise_std = np.where(np.isnan(known), model.noise_std * self._roughness[self._nodes], known)

    def _krige(self) -> tuple[Floats, ...]:
        """For the entries: their whitened columns, and the share of each that is not known noise.

        Then for the nodes: the fitted columns, the error's variance, and its part from known noise.
        """
        data, n_nodes = self._data, len(self._coordinates)
        whitened, shares = np.empty_like(data.columns), np.ones(data.nodes.size)
        fitted, variance, from_known = np.empty((n_nodes, whitened.shape[1])), *np.zeros((2, n_nodes))
        at_zero = matern.covariance(self._layer, np.zeros(1))
        splits_noise = self._layer.roughness_weight and data.known.any()

        def solve(task: range) -> None:
            for block, root, nodes in self._neighbourhoods(task):
                columns, known = root @ data.columns[block.members], data.known[block.members]
                whitened[block.places] = columns[block.own]
                if splits_noise:
                    shares[block.places] = 1 - root[block.own] ** 2 @ known
                for part, white in self._white_covariances(block, root, nodes):
                    fitted[part] = white @ columns
                    variance[part] = at_zero - np.einsum("ij,ij->i", white, white)
                    if splits_noise:
                        from_known[part] = (white @ root) ** 2 @ known

        tasks = self._tasks()
        for _ in track(thread_imap(solve, tasks), "Kriging", len(tasks)):
            pass
        return whitened, shares, fitted, variance, from_known

    def _tasks(self) -> list[range]:
        """Each is of blocks or of squares."""
        kinds = range(len(self._blocks)), range(len(self._blocks), self._starts.size - 1)
        return [kind[start : start + _TASK] for kind in kinds for start in range(0, len(kind), _TASK)]

    def _neighbourhoods(self, task: range) -> Iterator[Neighbourhood]:
        blocks: Iterable[Block] = self._blocks.blocks(task)
        if task.start >= (first := len(self._blocks)):
            squares = self._squares[task.start - first : task.stop - first]
            blocks = (Block(members, slice(0)) for members in self._blocks.around(squares))
        for number, block in zip(task, blocks, strict=True):
            stretched = self._stretched[self._data.nodes[block.members]]
            root = whitening(covariance_matrix(self._layer, stretched, self._noise[block.members]))
            yield Neighbourhood(block, root, self._by_home[self._starts[number] : self._starts[number + 1]])

    def _white_covariances(
        self, block: Block, root: Floats, nodes: Integers
    ) -> Iterator[tuple[Integers, Floats]]:
        """Some nodes at a time, with their whitened covariances, of shape (nodes, members)."""
        members, step = self._stretched[self._data.nodes[block.members]], max(_PRODUCT // len(root), 64)
        for part in np.split(nodes, range(step, nodes.size, step)) if nodes.size else ():
            covariances = matern.covariance(self._layer, cdist(self._stretched[part], members))
            yield part, blas.dtrmm(1.0, root.T, covariances.T, trans_a=True, overwrite_b=True).T

    @property
    def coefficients(self) -> Coefficients:
        """For one unit of each covariate, in the data's units."""
        (mean, root), factors = self._coefficients, self.model.scale / self._data.sizes[2:]
        return Coefficients(mean[1:] * factors, root[1:] * factors[:, None])

    def std(self, error: float = 0.04) -> Floats:
        """Of the latent field. It has no Monte Carlo ``error``."""
        return self._std

    @cached_property
    def _prior(self) -> PointPrior:
        return PointPrior(self._layer, self._coordinates)

    _kept_weights: list[tuple[Integers, Integers, Floats]] | None = None

    def _weights(self) -> Iterator[tuple[Integers, Integers, Floats]]:
        """W in dense pieces, each after its nodes and its entries. A small one is computed only once."""
        if self._kept_weights is not None:
            yield from self._kept_weights
            return
        pieces, size = [], 0
        for task in self._tasks():
            for block, root, nodes in self._neighbourhoods(task):
                for part, white in self._white_covariances(block, root, nodes):
                    yield (piece := (part, block.members, white @ root))
                    if (size := size + white.size) <= _KEPT:
                        pieces.append(piece)
        self._kept_weights = pieces if size <= _KEPT else None

    def _errors(self, field: Floats, model_noise: Floats, known_noise: Floats, shifts: Floats) -> Floats:
        """At the rows, with a column for each column of the field, the noises and the white coefficients."""
        errors, measured = field * self._roughness[:, None], field[self._data.nodes] + model_noise
        for nodes, members, weights in self._weights():
            errors[nodes] -= self._roughness[nodes, None] * (weights @ measured[members])
            errors[nodes] -= weights @ known_noise[members]
        return errors[self._nodes] + self._effects @ shifts

    @memory_advice()
    @serial_blas()
    def anomalies(self, n: int, seed: int) -> Floats:
        """Draws less the mean, of shape (n, rows). The first ones do not depend on ``n``."""
        random, known = np.random.default_rng(seed), self._data.known[:, None]
        ends = np.cumsum([len(self._coordinates), known.size, self._effects.shape[1]])
        draws, step = np.empty((n, self._nodes.size)), max(_KEPT // 4 // ends[-1], 16)
        for part in track(np.split(draws, range(step, n, step)), "Drawing from the posterior"):
            white, noise, shifts = np.split(random.standard_normal((len(part), ends[-1])).T.copy(), ends[:-1])
            noises = noise * np.sqrt(self._noise[:, None] - known), noise * np.sqrt(known)
            part[:] = self.model.scale * self._errors(self._prior.coloured(white), *noises, shifts).T
        return draws

    @memory_advice()
    @serial_blas()
    def covariance(self, weights: Floats) -> Floats:
        """The posterior covariance matrix times ``weights``, of shape (rows,) or (rows, k)."""
        columns, known = weights.reshape(len(weights), -1), self._data.known[:, None]
        plain = np.zeros((len(self._coordinates), columns.shape[1]))
        np.add.at(plain, self._nodes, columns)
        scaled = plain * self._roughness[:, None]
        by_model, by_known = np.zeros((2, known.size, columns.shape[1]))
        for nodes, members, piece in self._weights():
            by_model[members] -= piece.T @ scaled[nodes]
            by_known[members] -= piece.T @ plain[nodes]
        np.add.at(scaled, self._data.nodes, by_model)
        noises = by_model * (self._noise[:, None] - known), by_known * known
        answer = self._errors(self._prior.covariance(scaled), *noises, self._effects.T @ columns)
        return self.model.scale**2 * answer.reshape(weights.shape)
