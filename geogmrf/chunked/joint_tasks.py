"""The task graph of a stack that is too large for one task."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import NDArray

from geogmrf.chunked.blending import blending_tasks
from geogmrf.chunked.boxes import Boxes, Period
from geogmrf.chunked.joint_tile import JointJob
from geogmrf.chunked.period import LevelCoupling, window_coupling
from geogmrf.chunked.pyramid import block_pyramid, joined_around, keys_around
from geogmrf.chunked.regions import region_labels, region_tables
from geogmrf.chunked.rereading import reread
from geogmrf.chunked.source import ChunkedRaster
from geogmrf.chunked.survey import Survey, surveyed
from geogmrf.chunked.tasks import Apart, even_spans, tile_spans
from geogmrf.chunked.tile import Job
from geogmrf.chunked.windows import Window, can_be_tiled
from geogmrf.interface.dgmrf import DGMRF
from geogmrf.interface.gaussian import own_models
from geogmrf.interface.options import Options

_NOT_TILED = (
    "This stack is too large to solve whole, and this model cannot be solved in tiles. Fit the model on "
    "cells of this size with levels= and method= at their defaults, "
    "load the stack into memory, or pass per_slice=True."
)
# The most slices in a chunk that boxes are blended into.
BLENDED_SLICES = 8


def large_stack_plan(source: ChunkedRaster, options: Options) -> "Apart | Together":
    if options.method != "likelihood":
        raise ValueError(_NOT_TILED)
    survey = surveyed(source, options)
    if survey.roots:
        return Together(source, survey)
    return Apart(
        source, [survey.model] * source.n_slices, own_models(survey.model, survey.means, survey.scales)
    )


@dataclass(frozen=True)
class Together:
    """A Plan that solves boxes of the stack, and blends them."""

    source: ChunkedRaster
    survey: Survey

    @property
    def models(self) -> Sequence[DGMRF]:
        return [self.survey.model] * self.source.n_own

    def layers(self, job: Job) -> dict[str, da.Array]:
        source, survey = self.source, self.survey
        if not can_be_tiled(job.model, job.grid):
            raise ValueError(_NOT_TILED)
        joint = JointJob(job, survey.means, survey.scales, survey.counts == 0, source.n_own)
        token = tokenize(source.chunks().name, job.signature, survey.axes)
        chunks, pyramid = self._inputs(joint, token)
        boxes, box_name = Boxes.of(source.grid, survey), f"geogmrf-fill-{token}"
        shared, roots = f"geogmrf-job-{token}", f"geogmrf-roots-{token}"
        graph: dict[Any, Any] = {shared: joint, roots: (partial(list, survey.roots),)}
        for k, period in enumerate(boxes.periods):
            coupling = f"geogmrf-coupling-{token}", k
            graph[coupling] = partial(window_coupling, period.slices, joint.is_empty), roots
            for (i, (rows, _)), (j, (columns, _)) in product(enumerate(boxes.rows), enumerate(boxes.columns)):
                core = range(rows[0], rows[-1] + 1), range(columns[0], columns[-1] + 1)
                keys = keys_around(joint.windows, core, source.side, period.slices.tolist(), chunks, pyramid)
                graph[box_name, k, i, j] = partial(_fill, core, source.side, period), shared, coupling, keys

        name = f"geogmrf-blend-{token}"
        spans = [even_spans(source.n_slices, BLENDED_SLICES), *tile_spans(source)]
        runs = [[period.kept for period in boxes.periods], boxes.rows, boxes.columns]
        graph |= blending_tasks(name, box_name, runs, spans)
        slices, *sides = (tuple(map(len, own)) for own in spans)
        inputs: list[Any] = [chunks, *pyramid]
        stack = da.Array(
            HighLevelGraph.from_collections(name, graph, inputs),
            name,
            (slices, (len(job.names),), *sides),
            meta=np.empty((0,) * 4, job.dtype),
        )
        return {
            name: stack[: source.n_own, number].rechunk({0: 1}, method="tasks")
            for number, name in enumerate(job.names)
        }

    def _inputs(self, joint: JointJob, token: str) -> tuple[da.Array, list[da.Array]]:
        """The cells and the blocks. A basin counts if any slice has an observation in it."""
        source, basins, kept = self.source, None, []
        if source.domain is not None:
            is_seen = (~da.isnan(reread(source.values, "seen" + token, [], []))).any(axis=0, keepdims=True)
            tables = region_tables(source.domain, is_seen, source.grid.wraps)
            basins, kept = region_labels(source.domain, tables), [source.domain, tables]
        chunks = source.chunks(basins)
        noise_stds = [model.noise_std for model in joint.own_models]
        summed = reread(chunks, "survey" + token, kept, kept[1:])
        pyramid = block_pyramid(source, summed, noise_stds, joint.windows.n_scales)
        return reread(chunks, "fill" + token, kept, []), pyramid


def _fill(
    core: Window, side: int, period: Period, joint: JointJob, couplings: Sequence[LevelCoupling], slices: Any
) -> NDArray[Any]:
    readers = [partial(joined_around, joint.windows, core, side, parts) for parts in slices]
    return joint.box(core, period, couplings, readers)
