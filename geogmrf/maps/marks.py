"""What is drawn over both maps: the selection, the traced lines, suspects and added measurements."""

from typing import NamedTuple

import numpy as np

from geogmrf.geometry.sphere import nearest_turn
from geogmrf.maps.state import ViewState
from geogmrf.plotting.axes import RING_COLOURS
from geogmrf.plotting.drawing.viewport import Floats

MARK_COLOURS = {
    "selected": "#00e5ff",
    **RING_COLOURS,
    "suggested": "#39ff6a",
    "profile": "#ff3d57",
    "region": "#ff9100",
}


class Mark(NamedTuple):
    kind: str
    vertices: Floats
    """Rows of (x, y) on the map's plane. A single row is drawn as a ring."""


def marks(state: ViewState) -> list[Mark]:
    layout, line, ring = state.layout, state.line, state.ring
    paths = [("profile", line), ("profile", line[:1]), ("region", ring + ring[:1] * (len(ring) > 2))]
    found = [Mark(kind, np.array(path)) for kind, path in paths if path]
    for kind, place in (("selected", state.place), ("suggested", state.suggested)):
        if place is not None:
            found += [Mark(kind, path) for path in layout.footprints.outline(place)]
    added = [one.place for one in state.scenario.measurements_at(state.position)]
    for kind, places in (("suspect", state.slice.suspects), ("added", added)):
        found += [Mark(kind, point[None]) for point in state.slice.positions(places)]
    return [_in_view(mark, state) for mark in found] if layout.projection.is_periodic else found


def _in_view(mark: Mark, state: ViewState) -> Mark:
    middle = mark.vertices[:, 0].mean()
    return Mark(
        mark.kind, mark.vertices + [nearest_turn(middle, state.viewport.bounds.centre[0]) - middle, 0]
    )
