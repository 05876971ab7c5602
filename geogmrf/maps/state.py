"""Everything that a view shows and remembers, as one value."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from geogmrf.maps.scenario import Position, Scenario
from geogmrf.plotting.colours import Scales
from geogmrf.plotting.drawing.footprints import NOWHERE
from geogmrf.plotting.drawing.layout import Layout
from geogmrf.plotting.drawing.viewport import Viewport
from geogmrf.plotting.slices import ResultSlice

INSPECT, PROFILE, REGION, WHAT_IF = TOOLS = "Inspect", "Profile", "Region", "What if"
EXACT = "The value here is known exactly, so it has no error to correlate and takes no measurement."
THRESHOLD_STEPS = 200
_REACH_IN_PIXELS = 9

Point = tuple[float, float]
"""On the map's plane."""


class Pointer(NamedTuple):
    side: int
    point: Point


class Question(NamedTuple):
    """Something slow to work out. An answer serves for as long as an equal question stands."""

    kind: str
    scenario: Scenario
    position: Position
    argument: Hashable


@dataclass(frozen=True, eq=False, kw_only=True)
class ViewState:
    scenario: Scenario
    scales: Scales
    viewport: Viewport
    position: Position
    fit_summary: str | None = None
    """How far the fit has got. None for a result that came ready."""

    views: tuple[str, str] = ("mean", "std")
    """As chosen for each side, whether or not the result has them."""
    chosen_threshold: float | None = None
    draw: int = 0
    outlines_gaps: bool = False

    tool: str = INSPECT
    pointer: Pointer | None = None
    place: int | None = None
    line: tuple[Point, ...] = ()
    ring: tuple[Point, ...] = ()
    is_tracing: bool = False
    """Whether the next click goes on with the line or ring."""
    typed_value: str = ""
    suggestion: Question | None = None
    """The best next place, as its argument."""

    answers: Mapping[str, tuple[Question, Any]] = field(default_factory=dict)
    """The last answer of each kind."""
    error: Exception | None = None

    @property
    def layout(self) -> Layout:
        return self.scenario.layout

    @cached_property
    def slice(self) -> ResultSlice:
        return self.scenario.slice_at(self.position)

    @property
    def threshold(self) -> float:
        return (
            self.threshold_at(THRESHOLD_STEPS // 2)
            if self.chosen_threshold is None
            else self.chosen_threshold
        )

    def threshold_at(self, step: int) -> float:
        return self.scales.value.round_value(step / THRESHOLD_STEPS, 1 / THRESHOLD_STEPS)

    @property
    def threshold_step(self) -> int:
        return round(THRESHOLD_STEPS * float(self.scales.value.fraction(self.threshold)))

    @cached_property
    def anchor(self) -> int | None:
        """The selected place, if the field has a value there."""
        if self.place is None or not self.slice.has("posterior_mean"):
            return None
        has_value = np.isfinite(self.slice.variable("posterior_mean", np.array([self.place]), exact=True))
        return self.place if has_value.item() else None

    def is_exact(self, place: int | None) -> bool:
        """As an observed polygon is, or a place that read a bound. A dry gap's std only rounds to 0."""
        if place is None or not self.slice.has("posterior_std", "is_observed"):
            return False
        std, is_observed = self.slice.read(["posterior_std", "is_observed"], np.array([place]), exact=True)
        is_added = any(one.place == place for one in self.scenario.measurements_at(self.position))
        return bool(std == 0 and (is_observed == 1 or is_added))

    @property
    def suggested(self) -> Any:
        """The best next place, until the slice or its measurements change."""
        place = None if self.suggestion is None else self.suggestion.argument
        return place if self.suggestion == self.question("suggestion", place) else None

    @property
    def reach(self) -> float:
        """How far from a dot a click still finds it."""
        return _REACH_IN_PIXELS * self.viewport.pixel_size

    def place_under(self, point: Point) -> int | None:
        x, y = np.array([point]).T
        layers = self.slice.stations, self.layout.footprints
        found = (int(one.find(x, y, self.reach)[0]) for one in layers if one is not None)
        return next((place for place in found if place != NOWHERE), None)

    def question(self, kind: str, argument: Hashable) -> Question:
        return Question(kind, self.scenario, self.position, argument)

    def answer(self, question: Question | None) -> Any:
        """None until it is worked out."""
        asked, answer = (None, None) if question is None else self.answers.get(question.kind, (None, None))
        return answer if asked == question else None
