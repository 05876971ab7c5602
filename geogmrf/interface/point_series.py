"""From a series at points to its model and its posterior."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geogmrf.fitting.dispatch import MIN_OBSERVATIONS
from geogmrf.fitting.series_likelihood import fit_processes
from geogmrf.geometry.network import Points
from geogmrf.inference.series_posterior import SeriesPosterior
from geogmrf.interface.dgmrf import DGMRF
from geogmrf.interface.options import Options
from geogmrf.io.memory import refuse_too_large_stack
from geogmrf.kernels.threads import serial_blas
from geogmrf.model import point_defaults
from geogmrf.model.observations import Observations
from geogmrf.model.series import Processes, Series
from geogmrf.stacks.lags import Axis
from geogmrf.stacks.loads import changes, process_loads

Floats = NDArray[np.float64]


def times_of_points(axes: Sequence[Axis], options: Options) -> Floats | None:
    """Of each slice, if they lie along one ordered dimension and are to get a model of points."""
    axes = [axis for axis in axes if np.ptp(axis.positions)]
    if options.per_slice or len(axes) != 1 or not axes[0].is_ordered:
        return None
    is_default = options.layers is None and options.method == "likelihood"
    return axes[0].positions if (options.model.is_continuous if options.model else is_default) else None


class PointSeries:
    """The model is of the average date in space. How it is shared out in time is taken from the data."""

    def __init__(
        self, points: Points, slices: Sequence[Observations], times: Floats, options: Options
    ) -> None:
        self._points, self._slices, self._options = points, slices, options
        self._rounds: list[Processes] = options.kept().setdefault(PointSeries, [])
        # Reweighting would not settle under a prior that keeps moving, so only rounds 1, 2, 4, ... fit one.
        self._earlier = None if (len(self._rounds) + 1).bit_count() == 1 else self._rounds[-1]
        self._series = Series.of(points, slices, times, self._earlier.scale if self._earlier else None)

    @cached_property
    def _loads(self) -> Floats:
        return process_loads(self._points, self._series)

    @cached_property
    def _spatial(self) -> DGMRF:
        return self._options.model or self._options.fit(self._points, self._average_dates())

    @cached_property
    def _processes(self) -> Processes:
        self._rounds.append(self._earlier or fit_processes(self._series, self._spatial, self._loads))
        return self._rounds[-1]

    def model(self) -> DGMRF:
        """What lasts of a fitted nugget is the stations' own, and no noise."""
        model, (level,) = self._spatial, self._spatial.levels
        if self._options.model:
            return model
        ratio, processes = self._series.scale / model.scale, self._processes
        micro = ratio * float(np.linalg.norm([layer.micro_std for layer in processes.layers]))
        level = replace(level, layers=(replace(level.layers[0], micro_std=micro),))
        return replace(model, levels=(level,), noise_std=self._series.scale * processes.noise**0.5)

    @serial_blas()
    def posterior(self) -> Any:
        refuse_too_large_stack(self._slices[0].values.size, len(self._slices))
        return SeriesPosterior(self._series, self._processes, seed=self._options.seed)

    def _average_dates(self) -> list[Observations]:
        """An even spread of dates, with their changes brought to the average size."""
        series, (least, most) = self._series, point_defaults.SERIES_DATES
        values, counts = np.ma.array(series.values, mask=~series.is_telling), series.is_telling.sum(axis=1)
        # A date with one value everywhere, such as a dry day, shows nothing of space.
        is_varied = values.ptp(axis=1).filled(0) > 0
        seen = np.flatnonzero(is_varied if counts[is_varied].sum() >= MIN_OBSERVATIONS else counts)
        count = min(max(point_defaults.SERIES_VALUES // counts[seen].mean(), least), most, seen.size)
        dates = [part[counts[part].argmax()] for part in np.array_split(seen, int(count))]
        factors = 1 / self._loads[0, dates, None]
        tables = [series.values, *np.moveaxis(series.design, 2, 0)[1:]]
        shifts = np.dstack([(factors - 1) * changes(table, series.trust)[dates] for table in tables])
        shifts *= [series.scale, *series.covariate_stds]
        return [
            replace(
                one := self._slices[series.order[date]],
                values=np.where(series.is_telling[date], one.values + shift[:, 0], np.nan),
                covariates=one.row_covariates + shift[:, 1:],
                noise_std=None if one.noise_std is None else one.row_noise * factor,
            )
            for date, factor, shift in zip(dates, factors, shifts, strict=True)
        ]
