"""List the values that look wrong."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import pandas as pd

from geogmrf.api import interpolate
from geogmrf.interface.options import Options, transformed
from geogmrf.interface.screening import place_of, records_of, suspect_table, suspects_of
from geogmrf.interface.signatures import with_keywords_of
from geogmrf.io.rasters.cells import cell_position

_OF_FITTING = "layers", "levels", "trend", "method", "per_slice", "seed"


@with_keywords_of(interpolate, but=(*_OF_FITTING, "std", "std_error", "screen", "exposure"))
def suspects(data: Any, column: Hashable | None = None, **keywords: Any) -> pd.DataFrame:
    """The values that ``interpolate`` would not use, because they look wrong. Nothing is fitted.

    The table has a row for each, the worst first: its labels in a stack, its ``place`` as an (x, y) pair or
    an index label, its ``value``, and the value ``expected`` from those around it. A chunked raster is read
    a few tiles at a time.
    """
    options = Options.of(keywords, data)
    if (found := options.chunked(data, column)) is not None:
        from geogmrf.chunked.source import ChunkedRaster
        from geogmrf.chunked.suspects import chunked_records

        raster = ChunkedRaster(found[0], options.scale.name, graph=options.graph, **found[1])
        return suspect_table(chunked_records(raster), raster.stack, partial(cell_position, raster.geometry))
    source = options.source(data, column)
    options = options.suited_to([one.values for one in source.slices])
    each = suspects_of(source, [transformed(one, options.scale) for one in source.slices])
    return suspect_table(records_of(source, each, options.scale), source.stack, partial(place_of, source))
