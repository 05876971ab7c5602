"""What the user has picked or drawn on the map, and the numbers that belong to it."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely

from geogmrf.maps.drawing.atlas import Atlas
from geogmrf.maps.drawing.footprints import NOWHERE, Ids
from geogmrf.maps.drawing.points import Points
from geogmrf.maps.drawing.projection import nearest_turn
from geogmrf.maps.drawing.viewport import Floats
from geogmrf.maps.opening import VARIABLES
from geogmrf.maps.study import Sheet, Study

PROFILE_STEPS = 600


class Selection(NamedTuple):
    """Each part is None until it is picked. Positions are in the data's coordinates."""

    place: "pd.Series | None"
    """``x``, ``y`` and the result's variables at the clicked place. In a table, named by its index label."""
    profile: pd.DataFrame | None
    """The same along the drawn line, by ``distance``."""
    region: "pd.Series | None"
    """The drawn ``geometry``, and the mean over it as ``Posterior.regional_mean`` gives it."""
    best_next_place: Any


class Mark(NamedTuple):
    kind: str
    vertices: Floats
    """Rows of (x, y) on the map's plane."""


MARK_COLOURS = {
    "selected": "#00e5ff",
    "measured": "#ffffff",
    "suggested": "#39ff6a",
    "profile": "#ff3d57",
    "region": "#ff9100",
}


def _variables_at(sheet: Sheet, ids: Ids) -> dict[str, Any]:
    names = [name for name in VARIABLES if sheet.has(name)]
    values = sheet.read(names, ids, exact=True)
    return {name: one == 1 if name == "is_observed" else one for name, one in zip(names, values, strict=True)}


def reading(study: Study, place: int) -> pd.Series:
    (x, y), address = study.atlas.position(place), study.atlas.address(place)
    values = {name: one.item() for name, one in _variables_at(study.sheet, np.array([place])).items()}
    is_labelled = not isinstance(address, tuple) or address != (x, y)
    return pd.Series({"x": x, "y": y, **values}, name=address if is_labelled else None)


def profile(study: Study, vertices: Floats, reach: float) -> pd.DataFrame:
    """A row for each cell that the line crosses or point within ``reach`` of it. Polygons make steps."""
    footprints, projection = study.atlas.footprints, study.atlas.projection
    along = shapely.line_interpolate_point(
        shapely.LineString(vertices), np.linspace(0, 1, PROFILE_STEPS + 1), normalized=True
    )
    plane_x, plane_y = shapely.get_coordinates(along).T
    x, y = projection.to_data(plane_x, plane_y)
    ids = footprints.find(plane_x, plane_y, reach)
    distance = pd.Index(projection.distances(x, y), name="distance")
    table = pd.DataFrame({"x": x, "y": y, **_variables_at(study.sheet, ids)}, index=distance)
    firsts = np.flatnonzero(np.diff(ids, prepend=NOWHERE - 1))
    middles = (firsts + np.append(firsts[1:], ids.size) - 1) // 2
    if isinstance(footprints, Points):
        return table.iloc[middles[ids[middles] != NOWHERE]]
    return table.iloc[middles] if footprints.sizes is None else table


def region_mean(atlas: Atlas, sheet: Sheet, vertices: Floats) -> pd.Series:
    # Edges that are straight on the map may be curved in the data's coordinates.
    drawn = shapely.Polygon(vertices)
    if atlas.projection.mercator:
        drawn = shapely.segmentize(drawn, drawn.length / 200)
    x, y = atlas.projection.to_data(*shapely.get_coordinates(drawn).T)
    if not np.isfinite([x, y]).all():
        raise ValueError("The region reaches beyond the data's projection. Draw it closer to the data.")
    if atlas.projection.spherical:
        x += nearest_turn(x.mean(), 0) - x.mean()
    polygon = shapely.Polygon(np.column_stack([x, y]))
    return pd.Series({"geometry": polygon, **sheet.posterior.regional_mean(polygon).iloc[0]})


def measurement_table(study: Study) -> pd.DataFrame:
    atlas = study.atlas
    rows = [
        (
            *(labels[at] for labels, at in zip(atlas.stack.values(), one.position, strict=True)),
            atlas.address(one.place),
            *atlas.position(one.place),
            one.value,
            np.nan if one.noise_std is None else one.noise_std,
        )
        for one in study.measurements
    ]
    return pd.DataFrame(rows, columns=[*atlas.stack, "place", "x", "y", "value", "noise_std"])
