"""The two maps with their menus, colour bars and sliders."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import ipywidgets
import numpy as np

from geogmrf.maps.drawing.picture import Canvas, data_url
from geogmrf.maps.drawing.viewport import Bounds, Viewport
from geogmrf.maps.selection import Mark
from geogmrf.maps.study import Study
from geogmrf.maps.views import VIEWS, Painter
from geogmrf.maps.widgets.graphics import colour_bar, scale_bar
from geogmrf.maps.widgets.jobs import Jobs
from geogmrf.maps.widgets.screen import Screen
from geogmrf.maps.widgets.text import button, row, set_visible


class Board:
    def __init__(self, study: Study, painter: Painter, screen: Screen, jobs: Jobs) -> None:
        self._study, self._painter, self.screen, self._jobs = study, painter, screen, jobs
        # Jobs repaint from their own thread.
        self._lock = threading.RLock()
        self._canvas: Canvas | None = None
        self._subjects: dict[int, object] = {}
        self._has_been_shown = self._is_updating = False
        self._framed = study.atlas.home
        self.marks: Callable[[], Sequence[Mark]] = list
        self.wanted = ["mean", "std"]
        """The view of each side. Until a fit has got that far, another stands in."""

        self.menus = [ipywidgets.Dropdown().add_class("gmrf-menu") for _ in range(2)]
        self.threshold = ipywidgets.FloatText(tooltip="Threshold").add_class("gmrf-number")
        self.threshold_slider = ipywidgets.FloatSlider(max=1, step=0.005, readout=False, tooltip="Threshold")
        self.another_draw = button("Another draw", "Simulate the field again", "refresh")
        self._extras = [
            {"exceedance": row(self.threshold_slider, self.threshold), "draw": row(self.another_draw)}
            for _ in range(2)
        ]
        self._legends = [ipywidgets.HTML().add_class("gmrf-legend") for _ in range(2)]
        self._scale_bar = ipywidgets.HTML().add_class("gmrf-scale")
        self.widget = row(*(self._pane(side) for side in range(2)), style_class="gmrf-panes")

        screen.look_at(self._framed)
        self._move_threshold(0.5)
        self.threshold_slider.observe(
            self._on_user(lambda: self._move_threshold(self.threshold_slider.value)), "value"
        )
        self.threshold.observe(self._on_user(lambda: self.set_threshold(self.threshold.value)), "value")
        self.another_draw.on_click(self._on_user(lambda: setattr(painter, "draw", painter.draw + 1)))
        screen.maps[0].observe(jobs.settled(self._follow_view), ["center", "zoom", "pixel_bounds"])

    def _pane(self, side: int) -> ipywidgets.VBox:
        menu = self.menus[side]
        menu.observe(self._on_user(lambda: self.wanted.__setitem__(side, menu.value)), "value")
        head = row(menu, *self._extras[side].values(), style_class="gmrf-head")
        frame = ipywidgets.VBox([self.screen.maps[side], self._scale_bar]).add_class("gmrf-frame")
        return ipywidgets.VBox([head, frame, self._legends[side]]).add_class("gmrf-pane")

    def _on_user(self, action: Callable[[], None]) -> Callable[..., None]:
        """A callback that ignores the changes that ``refresh`` itself makes to the controls."""
        refresh = self._jobs.settled(self.refresh)

        def callback() -> None:
            with self._lock:
                if self._is_updating:
                    return
                action()
            refresh()

        return self._jobs.guarded(callback)

    @property
    def views(self) -> list[str]:
        available = self._painter.available()
        stand_in = "observations" if "observations" in available else available[0]
        return [name if name in available else stand_in for name in self.wanted]

    def set_threshold(self, threshold: float) -> None:
        self._painter.threshold = float(threshold)

    def _move_threshold(self, share: float) -> None:
        scale = self._painter.scale("value")
        threshold = float(scale.norm.inverse(share))
        resolution = (threshold if scale.is_log else scale.high - scale.low) / 200
        self.set_threshold(round(threshold, -int(np.floor(np.log10(resolution)))))

    def look_at(self, bounds: Bounds) -> None:
        self._framed = bounds
        self.screen.look_at(bounds)
        self._follow_view()

    def fit_colours(self, *, to_view: bool) -> None:
        with self._lock:
            footprints = self._study.atlas.footprints
            self._painter.rescale(footprints.rasterise(self.screen.viewport).ravel() if to_view else None)
            self.refresh()

    def refresh(self) -> None:
        """Bring controls and pictures in line with the study, and order what has to be solved for."""
        with self._lock:
            self._update_controls()
            self._paint()
        for name in filter(self._painter.is_waiting, set(self.views)):
            self._jobs.submit(VIEWS[name].label, partial(self._prepare, name))

    def _prepare(self, name: str) -> None:
        if self._painter.is_waiting(name):
            self._painter.prepare(name)
            self._paint()

    def _update_controls(self) -> None:
        options = tuple((VIEWS[name].label, name) for name in self._painter.available())
        self._is_updating = True
        try:
            for menu, extras, name in zip(self.menus, self._extras, self.views, strict=True):
                if menu.options != options:
                    menu.options = options
                menu.value = name
                for view, controls in extras.items():
                    set_visible(controls, view == name)
            threshold = self.threshold.value = self._painter.threshold
            self.threshold_slider.value = float(self._painter.scale("value").fraction(np.array(threshold)))
        finally:
            self._is_updating = False

    def _follow_view(self) -> None:
        with self._lock:
            if self.screen.reported_size is not None and not self._has_been_shown:
                self._has_been_shown = True
                self.screen.look_at(self._framed)
            if self._canvas is None or self._canvas.viewport != self._wanted_viewport():
                self._paint()

    def _wanted_viewport(self) -> Viewport:
        return self.screen.drawable(self.screen.viewport).refined(self._study.atlas.footprints.density)

    def _paint(self) -> None:
        atlas = self._study.atlas
        with self._lock:
            viewport = self._wanted_viewport()
            if self._canvas is None or self._canvas.viewport != viewport:
                self._canvas = Canvas(atlas.footprints, viewport)
            views, images = self.views, {}
            for side, name in enumerate(views):
                subject = name, self._study.sheet, viewport, self._painter.anchor
                # While a new draw or threshold is worked out, the last one stays, with its legend.
                if not self._painter.is_waiting(name) or self._subjects.get(side) != subject:
                    images[side], self._subjects[side] = self._painter.paint(name, self._canvas), subject
            # Threads of its own, as those of the solver may be busy with a fit.
            with ThreadPoolExecutor(2) as encoders:
                for side, url in zip(images, encoders.map(data_url, images.values()), strict=True):
                    self.screen.show(side, url, viewport.bounds)
                    self._legends[side].value = colour_bar(self._painter.legend(views[side]))
            self._scale_bar.value = scale_bar(atlas.projection, self.screen.viewport, atlas.distance_units)
            self.screen.show_marks(self.marks())
