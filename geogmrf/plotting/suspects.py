"""Find on a map the values that a result records as screened out."""

import json
from contextlib import suppress

import numpy as np
import pandas as pd

from geogmrf.io.base import Result
from geogmrf.plotting.drawing.footprints import Ids
from geogmrf.plotting.drawing.layout import Layout, Reader


def suspects_in(result: Result, layout: Layout, read: Reader) -> dict[int, float]:
    """For each such place of one slice, the value expected there.

    A place counts only if it holds the recorded value, so the slice may have been cropped or reordered.
    """

    def holding(ids: Ids, value: float) -> Ids:
        filled, is_observed = read(["filled", "is_observed"], ids, True)
        return ids[(is_observed == 1) & np.isclose(filled, value, rtol=1e-6, atol=0)]

    found: dict[int, float] = {}
    for address, value, expected in json.loads(result.attrs.get("geogmrf_suspects", "[]")):
        places = np.zeros(0, np.int64)
        if isinstance(address, list):
            with suppress(ValueError):  # It is off the map.
                places = holding(layout.coincident(layout.place_at(tuple(address))), value)
        if isinstance(result, pd.DataFrame) and not places.size:
            # A file may have lost the labels, which then only decide between equal values.
            places = holding(layout.sample(), value)
            places = places[result.index[places].map(str) == str(address)] if places.size > 1 else places
        found |= dict.fromkeys(places.tolist(), expected)
    return found
