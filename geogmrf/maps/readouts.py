"""The lines of text under the maps."""

import numpy as np
import pandas as pd

from geogmrf.maps.questions import region_question
from geogmrf.maps.selection import reading
from geogmrf.maps.state import EXACT, INSPECT, PROFILE, REGION, WHAT_IF, ViewState
from geogmrf.maps.views import map_layer, obstacle, shown_views
from geogmrf.maps.wording import estimate_text, number_text, rounded_text
from geogmrf.plotting.contents import Quantity
from geogmrf.plotting.coordinates import latitude_text, longitude_text

_HINTS = {
    INSPECT: "Click a place to select it.",
    PROFILE: "Click along a line. Double-click to end it.",
    REGION: "Click the corners of a region. Double-click to end it.",
    WHAT_IF: "Click a place to see what it is correlated with, and to add a measurement there.",
}
# The value of any other view is in every readout.
_FORMATS = {"predictive_std": ".3g", "exceedance": ".2f", "draw": ".5g", "correlation": ".2f"}
_MOST_OBSERVATIONS_ON_HOVER = 5


def hover_text(state: ViewState) -> str:
    if state.pointer is None or (place := state.place_under(state.pointer.point)) is None:
        return ""
    where, *values = _place_texts(state, place, _MOST_OBSERVATIONS_ON_HOVER)
    if (name := shown_views(state)[state.pointer.side]) in _FORMATS:
        layer = map_layer(state, name)
        if np.isfinite(value := layer.read(np.array([place]), True).item()):
            values.insert(0, f"{layer.label}: {value:{_FORMATS[name]}}")
    return " · ".join([where, *values])


def tool_text(state: ViewState) -> str:
    if reason := obstacle(state, state.tool):
        return reason
    if state.tool == REGION and (region := state.answer(region_question(state))) is not None:
        return _region_text(region, state.scenario.quantity)
    if state.tool in (INSPECT, WHAT_IF) and state.place is not None:
        lead = "Best next place" if state.place == state.suggested else "Selected"
        is_settled = state.tool == WHAT_IF and state.is_exact(state.place)
        return f"{lead}: {' · '.join(_place_texts(state, state.place))}" + f". {EXACT}" * is_settled
    if state.tool == INSPECT and state.scenario.series_dim is not None:
        return f"Click a place to plot it along {state.scenario.series_dim}."
    return _HINTS[state.tool]


def _place_texts(state: ViewState, place: int, most: int | None = None) -> list[str]:
    layout, shown = state.layout, state.slice
    values, rows = reading(shown, place), layout.coincident(place)
    x, y, mean = values["x"], values["y"], values.get("posterior_mean", np.nan)
    where = (
        f"{latitude_text(y)} {longitude_text(x)}" if layout.projection.spherical else f"x {x:.7g}, y {y:.7g}"
    )
    texts = [" · ".join(filter(None, [layout.name(place), where]))]
    if np.isfinite(mean):
        texts.append(estimate_text(mean, values.get("posterior_std", np.nan), state.scenario.quantity.units))
    observed = shown.observations(rows, exact=True) if shown.has("filled", "is_observed") else np.zeros(0)
    if listed := [f"{value:.6g}" for value in observed[~np.isnan(observed)]]:
        more = f" and {len(listed) - most} more" if most is not None and len(listed) > most else ""
        lead = "observed rate" if state.scenario.quantity.is_rate else "observed"
        texts.append(f"{lead}: {', '.join(listed[:most])}{more}")
        texts += [
            f"looks wrong (about {shown.suspects[row]:.4g} expected), so it did not inform other places"
            for row in rows.tolist()
            if row in shown.suspects
        ]
    elif np.isnan(mean):
        texts.append("no value")
    elif shown.has("is_observed"):
        texts.append("not observed")
    if added := [one.value for one in state.scenario.measurements_at(state.position) if one.place in rows]:
        texts.append(f"added: {', '.join(map(number_text, added))}")
    return texts


def _region_text(region: pd.Series, quantity: Quantity) -> str:
    if not region.get("area", region.get("exposure")) > 0:
        return "The region holds no values."
    mean = estimate_text(region["posterior_mean"], region["posterior_std"], quantity.units)
    lower, upper = (rounded_text(region[end], region["posterior_std"]) for end in ("lower", "upper"))
    text = f"Regional {'rate' if quantity.is_rate else 'mean'} {mean} · 95% interval {lower} to {upper}"
    if "exposure" in region:
        count, std = region[["posterior_mean", "posterior_std"]] * region["exposure"]
        text += f" · expected count {estimate_text(count, std, '')}"
    return text
