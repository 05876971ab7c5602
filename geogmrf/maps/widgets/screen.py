"""Two linked Leaflet maps, each of which shows one picture of exactly what is in view."""

from collections.abc import Sequence
from typing import Any

import ipyleaflet
import ipywidgets
import numpy as np

from geogmrf.maps.drawing.atlas import Atlas
from geogmrf.maps.drawing.projection import mercator_latitude, mercator_y, nearest_turn
from geogmrf.maps.drawing.viewport import Bounds, Viewport
from geogmrf.maps.selection import MARK_COLOURS, Mark

ZOOM_STEP = 1 / 16
_USUAL_WIDTH, _LARGEST_SIZE = 520, 3000
# ipyleaflet reports wrong sizes for a view at negative pixel coordinates, so flat maps lie far from zero.
_FLAT_OFFSET = 2.0**14


class Screen:
    """Knows how the map's plane lies in Leaflet's coordinates. Nothing else does."""

    def __init__(self, atlas: Atlas, basemap: Any, height: int) -> None:
        self._projection, self._height = atlas.projection, height
        mercator, extent = atlas.projection.mercator, atlas.footprints.bounds
        self._origin = extent.centre
        self._pixels_at_zoom_0 = 256 / (360 if mercator else max(extent.width, extent.height))
        self.overlays = [ipyleaflet.ImageOverlay(opacity=0.85 if mercator else 1) for _ in range(2)]
        self._marks = ipyleaflet.GeoJSON(data=_collection([]), point_style={"radius": 7})
        tiles = [_tiles(basemap)] if mercator else []
        self.maps = [
            ipyleaflet.Map(
                layers=[*tiles, overlay, self._marks],
                crs=ipyleaflet.projections.EPSG3857 if mercator else ipyleaflet.projections.Simple,
                attribution_control=False,
                scroll_wheel_zoom=True,
                zoom_snap=ZOOM_STEP,
                min_zoom=0 if mercator else -1,
                max_zoom=22,
                default_style={"cursor": "crosshair"},
                layout={"height": f"{height}px"},
            ).add_class("gmrf-smooth" if atlas.footprints.density > 1 else "gmrf-crisp")
            for overlay in self.overlays
        ]
        for one in self.maps:
            one.attribution_control = mercator  # Asked for above, it would appear twice.
        self.links = [ipywidgets.jslink(*((one, name) for one in self.maps)) for name in ("center", "zoom")]

    @property
    def reported_size(self) -> tuple[int, int] | None:
        """None until the browser has shown the map, and while it is hidden."""
        first = self.maps[0]
        width, height = round(first.right - first.left), round(first.bottom - first.top)
        return (min(width, _LARGEST_SIZE), min(height, _LARGEST_SIZE)) if min(width, height) > 0 else None

    @property
    def viewport(self) -> Viewport:
        width, height = self.reported_size or (_USUAL_WIDTH, self._height)
        pixel = 1 / (self._pixels_at_zoom_0 * 2 ** self.maps[0].zoom)
        x, y = self.to_plane(self.maps[0].center)
        across, up = pixel * width / 2, pixel * height / 2
        return Viewport(Bounds(x - across, y - up, x + across, y + up), width, height)

    def look_at(self, bounds: Bounds) -> None:
        fitted = Viewport.fitting(bounds, self.viewport.width, self.viewport.height)
        zoom = np.floor(-np.log2(fitted.pixel_size * self._pixels_at_zoom_0) / ZOOM_STEP) * ZOOM_STEP
        for one in self.maps:
            with one.hold_sync(), one.hold_trait_notifications():
                one.zoom = float(np.clip(zoom, one.min_zoom, one.max_zoom))
                one.center = self.to_leaflet(*bounds.centre)

    def to_leaflet(self, x: float, y: float) -> list[float]:
        if self._projection.mercator:
            return [float(mercator_latitude(y)), float(x)]
        east, north = self._pixels_at_zoom_0 * (np.array([x, y]) - self._origin)
        return [float(north - _FLAT_OFFSET), float(east + _FLAT_OFFSET)]

    def to_plane(self, location: Sequence[float]) -> tuple[float, float]:
        north, east = location
        if self._projection.mercator:
            return east, float(mercator_y(north))
        x, y = np.array([east - _FLAT_OFFSET, north + _FLAT_OFFSET]) / self._pixels_at_zoom_0 + self._origin
        return float(x), float(y)

    def drawable(self, viewport: Viewport) -> Viewport:
        """Leaflet would squeeze a picture that reaches past the top or bottom of Web Mercator."""
        if not self._projection.mercator:
            return viewport
        (left, bottom, right, top), pixel = viewport.bounds, viewport.pixel_size
        top = min(top, 180.0)
        rows = max(int((top - max(bottom, -180.0)) / pixel + 1e-6), 1)
        return Viewport(Bounds(left, top - rows * pixel, right, top), viewport.width, rows)

    def show(self, side: int, url: str, bounds: Bounds) -> None:
        with self.overlays[side].hold_sync():
            self.overlays[side].url = url
            self.overlays[side].bounds = [self.to_leaflet(*bounds[:2]), self.to_leaflet(*bounds[2:])]

    def turned_into_view(self, mark: Mark) -> Mark:
        if not self._projection.is_periodic:
            return mark
        middle = mark.vertices[:, 0].mean()
        return Mark(
            mark.kind, mark.vertices + [nearest_turn(middle, self.viewport.bounds.centre[0]) - middle, 0]
        )

    def show_marks(self, marks: Sequence[Mark]) -> None:
        features = []
        for mark in marks:
            path = [self.to_leaflet(x, y)[::-1] for x, y in mark.vertices]
            is_line = len(path) > 1
            geometry = {
                "type": "LineString" if is_line else "Point",
                "coordinates": path if is_line else path[0],
            }
            # A dark halo under each mark keeps it visible on every colour.
            for colour, weight in (("#111", 5), (MARK_COLOURS[mark.kind], 2.5)):
                style = {"color": colour, "weight": weight, "opacity": 1, "fill": False}
                features.append({"type": "Feature", "geometry": geometry, "properties": {"style": style}})
        self._marks.data = _collection(features)


def _collection(features: list[dict[str, Any]]) -> dict[str, Any]:
    return {"type": "FeatureCollection", "features": features}


def _tiles(basemap: Any) -> ipyleaflet.TileLayer:
    if isinstance(basemap, str) and "{z}" in basemap:
        return ipyleaflet.TileLayer(url=basemap, attribution="")
    if basemap is True or isinstance(basemap, dict):
        return ipyleaflet.basemap_to_tiles(
            ipyleaflet.basemaps.OpenStreetMap.Mapnik if basemap is True else basemap
        )
    raise ValueError(
        f"basemap takes True, a provider from xyzservices or a tile URL with {{z}}, not {basemap!r}."
    )
