"""The attributes that say what kind of data and request lie behind a result. Any file format takes them."""

import json
from collections.abc import Sequence
from functools import reduce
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
    # An array's name is no guide: population / 1e5 is still called "population".
    return notes | ({"geogmrf_exposure": options.exposure} if isinstance(options.exposure, str) else {})


def data_notes(source: Source) -> dict[str, int]:
    """Whether the rows are areas, and how many stations and polygons were put on a grid."""
    first = source.slices[0]
    notes = {"geogmrf_areas": int(first.are_areas)}
    if source.graph.grid is not None and first.nodes is not None:
        is_used, own = (
            reduce(np.logical_or, (~np.isnan(one.values) for one in source.slices)),
            first.footprints,
        )
        n_polygons = 0 if own is None else int(is_used[own.rows[own.is_area]].sum())
        notes |= {"geogmrf_polygons": n_polygons, "geogmrf_stations": int(is_used.sum()) - n_polygons}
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
