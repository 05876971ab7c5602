"""Points on the map's plane, drawn as dots that grow as fewer are in view."""

from functools import cached_property

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from geogmrf.maps.drawing.footprints import NOWHERE, Ids, gathering_turns
from geogmrf.maps.drawing.projection import Projection
from geogmrf.maps.drawing.viewport import Bounds, Floats, Viewport

SMALLEST_RADIUS, LARGEST_RADIUS = 1.5, 6.0
_SHARE_OF_VIEW_COVERED = 0.15


class Points:
    density = 2

    def __init__(self, shapes: NDArray[np.object_], projection: Projection) -> None:
        coordinates, rows = shapely.get_coordinates(shapes, return_index=True)
        x, y = projection.to_plane(coordinates[:, 0], coordinates[:, 1])
        placed = np.isfinite(x) & np.isfinite(y)
        self._rows, self._x, self._y = rows[placed], x[placed], y[placed]
        if projection.is_periodic:
            self._x += gathering_turns(self._x, self._x)
        self.bounds = Bounds.around(self._x, self._y).scaled(1.04)
        self.sizes: Floats | None = np.full(len(shapes), np.inf)

    def rasterise(self, viewport: Viewport) -> Ids:
        margin = int(LARGEST_RADIUS * viewport.density) + 1
        x, y = viewport.to_pixels(self._x, self._y)
        seen = (x >= 0) & (x < viewport.width) & (y >= 0) & (y < viewport.height)
        stride = viewport.width + 2 * margin
        canvas = np.full((viewport.height + 2 * margin) * stride, NOWHERE, np.intp)
        pixels = (y[seen].astype(np.intp) + margin) * stride + x[seen].astype(np.intp) + margin
        canvas[pixels] = self._rows[seen]
        centres = np.flatnonzero(canvas != NOWHERE)
        rows = canvas[centres]
        area = _SHARE_OF_VIEW_COVERED * viewport.width * viewport.height / max(centres.size, 1)
        radius = np.clip(np.sqrt(area / np.pi) / viewport.density, SMALLEST_RADIUS, LARGEST_RADIUS)
        # Rims go down before middles, so that where dots overlap a pixel shows the nearest point.
        for down, across in _disc_from_rim(radius * viewport.density):
            canvas[centres + down * stride + across] = rows
        return canvas.reshape(-1, stride)[margin:-margin, margin:-margin]

    def find(self, x: Floats, y: Floats, reach: float) -> Ids:
        _, nearest = self._tree.query(np.column_stack([x, y]), distance_upper_bound=reach)
        return np.append(self._topmost[1], NOWHERE)[nearest]

    def centre(self, place: int) -> tuple[float, float]:
        index = np.argmax(self._rows == place)
        return float(self._x[index]), float(self._y[index])

    @cached_property
    def _topmost(self) -> tuple[NDArray[np.complex128], Ids]:
        """Each distinct position, and the last row there: the one that is drawn."""
        positions, first = np.unique((self._x + 1j * self._y)[::-1], return_index=True)
        return positions, self._rows[::-1][first]

    @cached_property
    def _tree(self) -> KDTree:
        positions = self._topmost[0]
        return KDTree(np.column_stack([positions.real, positions.imag]))


def _disc_from_rim(radius: float) -> Ids:
    reach = np.arange(-int(radius), int(radius) + 1)
    offsets = np.stack(np.meshgrid(reach, reach), axis=-1).reshape(-1, 2)
    distance = np.hypot(*offsets.T)
    order = np.argsort(-distance, kind="stable")
    return offsets[order[distance[order] <= radius]]
