"""The panel under the toolbar: the tool's answer, its controls and its chart."""

from functools import partial

import ipywidgets

from geogmrf.maps import actions
from geogmrf.maps.questions import series_question
from geogmrf.maps.readouts import tool_text
from geogmrf.maps.selection import profile
from geogmrf.maps.state import INSPECT, PROFILE, WHAT_IF, ViewState
from geogmrf.maps.store import Store
from geogmrf.maps.views import obstacle
from geogmrf.maps.widgets.controls import Control, Text, button, row, set_visible
from geogmrf.maps.widgets.graphics import profile_chart, series_chart

_WIDEST_CHART = 1200


class ToolPanel:
    def __init__(self, store: Store) -> None:
        self.answer = Text("gmrf-answer")
        field = ipywidgets.Text(
            description="Rate" if store.state.scenario.quantity.is_rate else "Value"
        ).add_class("gmrf-field")
        self.value = Control(store, field, lambda text: store.update(typed_value=text))
        add = button(
            store,
            "Add measurement",
            "Update the maps as if this had been measured",
            partial(actions.add_typed, store),
            "plus",
        )
        self._undo = button(store, "Undo", "", partial(actions.undo, store), "undo")
        suggest = button(
            store,
            "Best next place",
            "Where a measurement would help most",
            partial(actions.suggest, store),
            "crosshairs",
        )
        self._what_if = row(field, add, self._undo, suggest)
        self.chart, self._cursor = ipywidgets.HTML(), ipywidgets.HTML().add_class("gmrf-cursor")
        chart = ipywidgets.VBox([self.chart, self._cursor]).add_class("gmrf-chart")
        self.widget = ipywidgets.VBox([self.answer, self._what_if, chart])
        self._charted: object = None
        self._cursors: list[str] = []

    def display(self, state: ViewState) -> None:
        scenario = state.scenario
        self.answer.say(tool_text(state))
        set_visible(self._what_if, state.tool == WHAT_IF and not obstacle(state, WHAT_IF))
        self.value.show(state.typed_value)
        can_undo = bool(scenario.measurements_at(state.position))
        self._undo.disabled = not can_undo
        self._undo.tooltip = "Take back the last measurement" if can_undo else "Nothing was added to this map"
        self._display_chart(state)
        self._cursor.value = (
            self._cursors[scenario.indexers(state.position)[scenario.series_dim]] if self._cursors else ""
        )

    def _display_chart(self, state: ViewState) -> None:
        width = min(2 * state.viewport.width, _WIDEST_CHART)
        question = series_question(state) if state.tool in (INSPECT, WHAT_IF) else None
        line = state.line if state.tool == PROFILE else ()
        subject = question, line, line and state.slice, width
        # While a new series is read, the old one holds its place in the page.
        if subject == self._charted or (question is not None and state.answer(question) is None):
            return
        self._charted, self._cursors = subject, []
        if question is not None:
            self.chart.value, self._cursors = series_chart(state.scenario, state.answer(question), width)
        else:
            table = profile(state.slice, line, state.reach)
            self.chart.value = "" if table is None else profile_chart(state.scenario, table, width)
