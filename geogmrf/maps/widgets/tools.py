"""What the pointer does on the maps, and the panel that answers it."""

from concurrent.futures import Future
from typing import Any

import ipywidgets
import numpy as np
import pandas as pd

from geogmrf.maps.drawing.footprints import NOWHERE
from geogmrf.maps.selection import Mark, Selection, profile, reading, region_mean
from geogmrf.maps.study import Study
from geogmrf.maps.views import Painter
from geogmrf.maps.widgets.board import Board
from geogmrf.maps.widgets.graphics import profile_chart
from geogmrf.maps.widgets.jobs import Jobs
from geogmrf.maps.widgets.text import Text, button, row, set_visible
from geogmrf.maps.wording import reading_text, region_text

INSPECT, PROFILE, REGION, WHAT_IF = "Inspect", "Profile", "Region", "What if"
_HINTS = {
    INSPECT: "Click a place to select it.",
    PROFILE: "Click along a line. Double-click to end it.",
    REGION: "Click the corners of a region. Double-click to end it.",
    WHAT_IF: "Click a place to see what it is correlated with, and to add a measurement there.",
}
_REACH_IN_PIXELS = 9


class Tools:
    def __init__(self, study: Study, painter: Painter, board: Board, jobs: Jobs) -> None:
        self._study, self._painter, self._board, self._jobs = study, painter, board, jobs
        self._screen = board.screen
        self._place: int | None = None
        self._suggested: int | None = None
        self._paths: dict[str, list[tuple[float, float]]] = {PROFILE: [], REGION: []}
        self._is_drawing = False
        self._pointer: tuple[float, float] | None = None
        self._profile: pd.DataFrame | None = None
        self._region: pd.Series | None = None

        self.choice = ipywidgets.ToggleButtons(options=[INSPECT, PROFILE]).add_class("gmrf-tools")
        self.hover, self.answer = Text("gmrf-hover"), Text("gmrf-answer")
        self.chart = ipywidgets.HTML().add_class("gmrf-chart")
        self.value = ipywidgets.FloatText(description="Value").add_class("gmrf-field")
        self.add_button = button("Add measurement", "Update the maps as if this had been measured", "plus")
        self.undo_button = button("Undo", "Take back the last measurement", "undo")
        self.suggest_button = button("Best next place", "Where a measurement would help most", "crosshairs")
        self._what_if = row(self.value, self.add_button, self.undo_button, self.suggest_button)
        self.panel = ipywidgets.VBox([self.answer, self._what_if, self.chart])

        board.marks = self.marks
        self._update_hover = jobs.settled(self._hover)
        for one in self._screen.maps:
            one.on_interaction(self._on_pointer)
        self.choice.observe(jobs.guarded(self._change_tool), "value")
        self.add_button.on_click(jobs.guarded(lambda: self.add(self._selected(), self.value.value, None)))
        self.undo_button.on_click(jobs.guarded(self.undo))
        self.suggest_button.on_click(jobs.guarded(self.suggest))

    @property
    def selection(self) -> Selection:
        return Selection(
            None if self._place is None else reading(self._study, self._place),
            self._profile,
            self._region,
            None if self._suggested is None else self._study.atlas.address(self._suggested),
        )

    def marks(self) -> list[Mark]:
        study, line, ring = self._study, self._paths[PROFILE], self._paths[REGION]
        measured = [("measured", one.place) for one in study.measurements if one.position == study.position]
        places = [*measured, ("selected", self._place), ("suggested", self._suggested)]
        paths = [("profile", line), ("profile", line[:1]), ("region", ring + ring[:1] * (len(ring) > 2))]
        paths += [
            (kind, [study.atlas.footprints.centre(place)]) for kind, place in places if place is not None
        ]
        return [self._screen.turned_into_view(Mark(kind, np.array(path))) for kind, path in paths if path]

    def select(self, place: int | None) -> None:
        self._place = place
        mean = np.nan if place is None else reading(self._study, place).get("posterior_mean", np.nan)
        self._painter.anchor = place if np.isfinite(mean) else None
        if np.isfinite(mean):
            self.value.value = float(f"{mean:.5g}")
        if "correlation" in self._board.wanted:
            self._board.refresh()
        self._update_panel()

    def trace(self, tool: str, vertices: list[tuple[float, float]]) -> None:
        """Set the profile's line or the region's ring."""
        self._paths[tool] = vertices
        if tool == PROFILE:
            self._update_profile()
        else:
            self._update_region()
        self._update_panel()

    def clear(self) -> None:
        self._place, self._paths = None, {PROFILE: [], REGION: []}
        self.refresh()

    def add(self, place: int, value: float, noise_std: float | None) -> Future[None]:
        position = self._study.position

        def work() -> None:
            self._study.add(position, place, value, noise_std)
            self._hide_correlation()
            self.refresh()

        return self._jobs.submit("Adding the measurement", work)

    def undo(self) -> Future[None]:
        def work() -> None:
            self._study.undo()
            self.refresh()

        return self._jobs.submit("Taking back the measurement", work)

    def suggest(self) -> Future[None]:
        def work() -> None:
            sheet = self._study.sheet
            place = self._study.atlas.place_at(sheet.posterior.best_next_place())
            if sheet is self._study.sheet:
                self._suggested = place
                self.select(place)

        return self._jobs.submit("Looking for the best place", work)

    def refresh(self) -> None:
        """After a change of the result or of the slice."""
        self._suggested = None
        options = tuple(_HINTS) if self._study.sheet.has_model else (INSPECT, PROFILE)
        if self.choice.options != options:
            chosen, self.choice.options = self.choice.value, options
            self.choice.value = chosen if chosen in options else INSPECT
        self.select(self._place)
        self._board.refresh()
        self.hover.say("")
        self._update_profile()
        self._update_region()

    def _selected(self) -> int:
        if self._place is None:
            raise ValueError("No place is selected. Click the map first.")
        return self._place

    def _on_pointer(self, *, type: str, coordinates: list[float], **_: Any) -> None:
        with self._jobs.showing_errors():
            position = self._screen.to_plane(coordinates)
            if type in ("mousemove", "mouseout"):
                self._pointer = position if type == "mousemove" else None
                self._update_hover()
            elif type == "dblclick":
                self._is_drawing = False
            elif type == "click" and self.choice.value in self._paths:
                self._extend(self.choice.value, position)
            elif type == "click":
                if self.choice.value == WHAT_IF and "correlation" not in self._board.wanted:
                    self._board.wanted[1] = "correlation"
                self.select(self._place_under(position))

    def _extend(self, tool: str, position: tuple[float, float]) -> None:
        path = self._paths[tool] if self._is_drawing else []
        self._is_drawing = True
        # A double click begins with two clicks.
        if not path or np.hypot(*np.subtract(position, path[-1])) > self._reach / 3:
            self.trace(tool, [*path, position])

    @property
    def _reach(self) -> float:
        return _REACH_IN_PIXELS * self._screen.viewport.pixel_size

    def _place_under(self, position: tuple[float, float]) -> int | None:
        x, y = np.array([position]).T
        place = int(self._study.atlas.footprints.find(x, y, self._reach)[0])
        return None if place == NOWHERE else place

    def _hover(self) -> None:
        place = None if self._pointer is None else self._place_under(self._pointer)
        self.hover.say("" if place is None else reading_text(self._study, reading(self._study, place)))

    def _change_tool(self) -> None:
        self._is_drawing = False
        for one in self._screen.maps:
            one.double_click_zoom = self.choice.value not in self._paths
        if self.choice.value != WHAT_IF and self._hide_correlation():
            self._board.refresh()
        self._update_panel()

    def _hide_correlation(self) -> bool:
        was_shown = self._board.wanted[1] == "correlation"
        if was_shown:
            self._board.wanted[1] = "std"
        return was_shown

    def _update_profile(self) -> None:
        line = np.array(self._paths[PROFILE])
        self._profile = table = profile(self._study, line, self._reach) if len(line) > 1 else None
        width = min(2 * self._screen.viewport.width, 1200)
        self.chart.value = "" if table is None else profile_chart(self._study, table, width)

    def _update_region(self) -> None:
        ring, sheet = self._paths[REGION], self._study.sheet
        self._region = None

        def is_current() -> bool:
            return ring is self._paths[REGION] and sheet is self._study.sheet

        def work() -> None:
            region = region_mean(self._study.atlas, sheet, np.array(ring)) if is_current() else None
            if is_current():
                self._region = region
                self._update_panel()

        if len(ring) > 2 and sheet.has_model:
            self._jobs.submit("Averaging over the region", work)
        self._update_panel()

    def _update_panel(self) -> None:
        tool, study, region = self.choice.value, self._study, self._region
        text = _HINTS[tool]
        if tool == REGION and region is not None:
            text = region_text(study, region)
        elif tool in (INSPECT, WHAT_IF) and self._place is not None:
            lead = "Best next place" if self._place == self._suggested else "Selected"
            text = f"{lead}: {reading_text(study, reading(study, self._place))}"
        self.answer.say(text)
        set_visible(self._what_if, tool == WHAT_IF)
        set_visible(self.chart, tool == PROFILE)
        self.add_button.disabled = self._painter.anchor is None
        self.undo_button.disabled = not study.measurements
        self._screen.show_marks(self.marks())
