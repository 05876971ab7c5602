"""The changes of state that take more than setting one field. The pointer and Python share them."""

from concurrent.futures import Future
from dataclasses import replace

import numpy as np

from geogmrf.maps.scenario import Measurement
from geogmrf.maps.state import EXACT, PROFILE, REGION, WHAT_IF, Point, ViewState
from geogmrf.maps.store import Store
from geogmrf.maps.views import obstacle
from geogmrf.maps.wording import parse_number

TRACED = {PROFILE: "line", REGION: "ring"}
"""The field of the state that each of these tools draws."""


def require(state: ViewState, name: str) -> None:
    """Raises if a view or tool is unavailable."""
    if reason := obstacle(state, name):
        raise ValueError(reason)


def choose_tool(store: Store, tool: str) -> None:
    views = store.state.views if tool == WHAT_IF else _without_correlation(store.state)
    store.update(tool=tool, is_tracing=False, views=views)


def click(store: Store, point: Point) -> None:
    state = store.state
    if obstacle(state, state.tool):
        return
    if state.tool in TRACED:
        path = getattr(state, TRACED[state.tool]) if state.is_tracing else ()
        # A double click begins with two clicks.
        if not path or np.hypot(*np.subtract(point, path[-1])) > state.reach / 3:
            store.update(is_tracing=True, **{TRACED[state.tool]: (*path, point)})
        return
    shows_correlation = state.tool == WHAT_IF and "correlation" not in state.views
    views = (state.views[0], "correlation") if shows_correlation else state.views
    store.update(place=state.place_under(point), views=views)


def fit_colours(store: Store) -> None:
    state = store.state
    ids = state.layout.footprints.rasterise(state.viewport).ravel()
    store.update(
        scales=replace(state.scales, shown=state.slice, places=ids), chosen_threshold=state.threshold
    )


def add(store: Store, measurement: Measurement, *, unless_last: bool = False) -> Future[None]:
    def work() -> None:
        require(store.state, WHAT_IF)
        scenario = store.state.scenario
        if not (unless_last and measurement in scenario.measurements[-1:]):
            if replace(store.state, position=measurement.position).is_exact(measurement.place):
                raise ValueError(f"{EXACT} Choose a gap.")
            scenario = scenario.with_measurement(measurement)
            with store.lock:
                store.update(scenario=scenario, views=_without_correlation(store.state))

    return store.jobs.submit("Adding the measurement", work)


def add_typed(store: Store) -> None:
    """The second click of a double click finds its measurement added, and does nothing."""
    state = store.state
    if state.anchor is None:
        raise ValueError("No place with a value is selected. Click the map first.")
    value = parse_number(state.typed_value, "The rate" if state.scenario.quantity.is_rate else "The value")
    add(store, Measurement(state.position, state.anchor, value), unless_last=True)


def undo(store: Store) -> Future[None]:
    position = store.state.position
    return store.jobs.submit(
        "Taking back the measurement",
        lambda: store.update(scenario=store.state.scenario.without_last_measurement(position)),
    )


def suggest(store: Store) -> Future[None]:
    def work() -> None:
        state = store.state
        require(state, WHAT_IF)
        place = state.layout.place_at(state.scenario.posterior_at(state.position).best_next_place())
        with store.lock:
            if store.state.position == state.position:
                store.update(place=place, suggestion=state.question("suggestion", place))

    return store.jobs.submit("Looking for the best place", work, key="suggestion")


def _without_correlation(state: ViewState) -> tuple[str, str]:
    left, right = state.views
    return left, "std" if right == "correlation" else right
