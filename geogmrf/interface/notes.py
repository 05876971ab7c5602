"""The attributes that say what kind of data and request lie behind a result. Any file format takes them."""

import json
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from geogmrf.interface.options import Options
from geogmrf.interface.screening import Record, place_of, suspect_table
from geogmrf.io.base import Source

MOST_RECORDED_SUSPECTS = 100
UNCOUNTED = "uncounted"
"""In place of the number of screened values, which a lazy result cannot know."""


def request_notes(options: Options) -> dict[str, Any]:
    notes: dict[str, Any] = {} if options.model is None else {"geogmrf_model_given": 1}
    name = options.exposure if isinstance(options.exposure, str) else None
    # An array's name is no guide: population / 1e5 is still called "population".
    return notes | ({} if options.exposure is None else {"geogmrf_exposure": name or "exposure"})


def data_notes(source: Source) -> dict[str, int]:
    """Whether the rows are areas, and how many stations and polygons were put on a grid."""
    first = source.slices[0]
    notes = {"geogmrf_areas": int(first.are_areas)}
    if (footprints := first.footprints) is not None:
        is_used = ~np.isnan([one.values[footprints.rows] for one in source.slices]).all(axis=0)
        notes["geogmrf_polygons"] = int(np.sum(is_used & footprints.is_area))
        notes["geogmrf_stations"] = int(np.sum(is_used & ~footprints.is_area))
    return {name: count for name, count in notes.items() if count}


def suspect_notes(source: Source, suspects: Sequence[Record]) -> dict[str, Any]:
    """Their number, and for the worst the place, the value and the value expected."""
    if not suspects:
        return {}
    table = suspect_table(suspects, source.stack, lambda row: place_of(source, row), MOST_RECORDED_SUSPECTS)
    worst = [
        [
            place if isinstance(place, tuple) and all(isinstance(at, Real) for at in place) else str(place),
            *rest,
        ]
        for place, *rest in table[["place", "value", "expected"]].itertuples(index=False)
    ]
    return {"geogmrf_screened": len(suspects), "geogmrf_suspects": json.dumps(worst, default=float)}
