"""What each of the two maps can show, and why it sometimes cannot."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

import numpy as np

from geogmrf.maps import marginals
from geogmrf.maps.state import REGION, WHAT_IF, Question, ViewState
from geogmrf.maps.wording import number_text, rounded_text
from geogmrf.plotting.drawing.footprints import Ids
from geogmrf.plotting.drawing.scales import CORRELATION, PROBABILITY, Scale
from geogmrf.plotting.drawing.viewport import Floats
from geogmrf.plotting.rendering import MapLayer, holds_no_data, variable_layer

_MOMENTS = ("posterior_mean", "posterior_std")


@dataclass(frozen=True)
class View:
    label: str
    variables: tuple[str, ...]


VIEWS = {
    "mean": View("Posterior mean", ("posterior_mean",)),
    "std": View("Posterior std", ("posterior_std",)),
    "predictive_std": View("Std of a new measurement", ("predictive_std",)),
    "observations": View("Observations", ("filled", "is_observed")),
    "filled": View("Filled field", ("filled", "posterior_mean")),
    "faded": View("Mean, faded by its std", _MOMENTS),
    "exceedance": View("Probability of exceeding", _MOMENTS),
    "draw": View("Posterior draw", _MOMENTS),
    "correlation": View("Correlation with a place", _MOMENTS),
}


def obstacle(state: ViewState, name: str) -> str:
    """Why a view or a tool is unavailable, as a sentence. Empty if it is available."""
    label, scenario = VIEWS[name].label if name in VIEWS else name, state.scenario
    needs_model = name in (REGION, WHAT_IF) or _needs_posterior(state, name)
    variables = VIEWS[name].variables if name in VIEWS else _MOMENTS if needs_model else ()
    if lacking := [variable for variable in variables if not state.slice.has(variable)]:
        if state.fit_summary is not None:
            return f"{label} needs the fit to get further."
        return f"{label} needs {' and '.join(lacking)}, which this result lacks."
    if name == "observations" and holds_no_data(scenario.fitted) and state.slice.has("posterior_mean"):
        return "The observations are polygons, which the grid's cells do not hold."
    if name == "exceedance" and scenario.quantity.transform is None:
        return (
            f"{label} needs the transform, which this result has not kept. "
            "State it, as in explore(result, transform='log') or transform=None."
        )
    if needs_model and not scenario.has_model:
        return (
            f"{label} needs the model, which a lazy, edited or reopened result comes without. "
            "Explore what interpolate returned, or the data themselves."
        )
    return ""


def shown_views(state: ViewState) -> list[str]:
    """The view on each side. Another stands in for one that is unavailable."""
    return [
        next(name for name in (chosen, "observations", *VIEWS) if not obstacle(state, name))
        for chosen in state.views
    ]


def view_question(state: ViewState, name: str) -> Question | None:
    """What the posterior must answer before a view can be drawn."""
    argument = view_argument(state, name)
    return state.question(name, argument) if _needs_posterior(state, name) and argument is not None else None


def view_argument(state: ViewState, name: str) -> Hashable:
    if name == "exceedance":
        return state.threshold
    return state.draw if name == "draw" else state.anchor if name == "correlation" else None


def map_layer(state: ViewState, name: str) -> MapLayer:
    view, scales, quantity = VIEWS[name], state.scales, state.scenario.quantity
    if name == "exceedance":
        label = f"{view.label} {number_text(state.threshold)} {quantity.units}".strip()
        return MapLayer(label, PROBABILITY, _worked_out(state, name))
    if name == "correlation":
        note = (
            ": click one"
            if state.anchor is None
            else ": none, as it is known exactly" * state.is_exact(state.anchor)
        )
        return MapLayer(view.label + note, CORRELATION, _worked_out(state, name))
    if name == "draw":
        return MapLayer(quantity.with_units(view.label), scales.value, _worked_out(state, name))
    scale: Scale = (
        scales.std if name == "std" else scales.predictive_std if name == "predictive_std" else scales.value
    )
    variable = name if name == "observations" else view.variables[0]
    layer = variable_layer(state.slice, variable, view.label, scale, quantity)
    if name == "faded":
        top = scales.std.high
        return replace(layer, label=f"{layer.label}: grey at ± {rounded_text(top, top)}", faded_at=top)
    return layer


def _needs_posterior(state: ViewState, name: str) -> bool:
    if name == "exceedance":
        return not marginals.has_closed_form(state.scenario.quantity.transform)
    return name in ("draw", "correlation")


def _worked_out(state: ViewState, name: str) -> Callable[[Ids, bool], Floats]:
    """The values of a view that is no variable of the result."""
    answer, transform = state.answer(view_question(state, name)), state.scenario.quantity.transform

    def read(ids: Ids, exact: bool) -> Floats:
        if _needs_posterior(state, name) or transform is None:
            return np.full(ids.shape, np.nan) if answer is None else answer.variable(name, ids, exact)
        mean, std = state.slice.read(_MOMENTS, ids, exact)
        return marginals.exceedance(transform, mean, std, state.threshold)

    return read
