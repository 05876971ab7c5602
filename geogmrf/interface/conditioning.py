"""From data and options to a posterior."""

from collections.abc import Hashable
from typing import Any

from geogmrf.interface.gaussian import conditioned_on
from geogmrf.interface.options import Options, transformed
from geogmrf.interface.posterior import Posterior
from geogmrf.interface.screening import screened
from geogmrf.io.devices import holds_cupy
from geogmrf.io.memory import refuse_too_many_draws


def conditioned(
    data: Any, column: Hashable | None, options: Options, std_error: float, n_draws: int = 0
) -> Posterior:
    source = options.source(data, column)
    refuse_too_many_draws(n_draws, sum(one.values.size for one in source.slices))
    slices = screened(source, [transformed(one, options.scale) for one in source.slices])
    found = conditioned_on(source, slices, options)
    n_together = 1 if options.per_slice else len(source.slices)
    return Posterior(source, *found, n_together, options.seed, std_error, column, gives_cupy=holds_cupy(data))
