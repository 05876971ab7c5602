"""Fit in the background, and show each stage of the answer as it comes."""

from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import partial
from typing import Any

from geogmrf.api import condition
from geogmrf.interface.posterior import Posterior
from geogmrf.io.base import Result
from geogmrf.maps.opening import STDS, without
from geogmrf.maps.scenario import Scenario
from geogmrf.maps.store import Store
from geogmrf.maps.wording import number_text
from geogmrf.progress import track

ROUGH_STD_ERROR = 0.15


def start_fit(store: Store, data: Any, column: Hashable | None, keywords: Mapping[str, Any]) -> None:
    store.jobs.submit("Fitting", lambda: _solve(store, condition(data, column, **keywords)), key="fit")


def _solve(store: Store, posterior: Posterior) -> None:
    stages: list[tuple[str, Callable[[], Result]]] = [
        ("Mean only so far.", lambda: without(posterior.result(std=False), STDS)),
        (
            "The std is rough so far.",
            partial(posterior.result, std_error=max(ROUGH_STD_ERROR, posterior.std_error)),
        ),
        (_summary(posterior), posterior.result),
    ]
    before = store.state.scenario
    # A refit takes the old fit's place in one step, so that stopping it loses nothing.
    for summary, solve in track(stages[-1:] if before.has_model else stages, "Solving"):
        scenario = _added_back(replace(before, fitted=solve(), posterior=posterior, updates=()), before)
        with store.lock:
            state = store.state
            scales = replace(
                state.scales, result=scenario.fitted, shown=scenario.slice_at(state.position), places=None
            )
            store.update(scenario=scenario, scales=scales, fit_summary=summary)


def _summary(posterior: Posterior) -> str:
    model, n_suspects = posterior.models[0], len(posterior.suspects)
    layers = len(model.levels[0].layers)
    kind = "a Matérn covariance" if model.is_continuous else f"{layers} layer{'s' * (layers > 1)}"
    screened = f" Values that look wrong: {n_suspects:,}. Pass screen=False to use them." * bool(n_suspects)
    return f"Fitted with {kind}.{screened}"


def _added_back(scenario: Scenario, before: Scenario) -> Scenario:
    for one in track(before.measurements, "Adding the measurements back"):
        try:
            scenario = scenario.with_measurement(one)
        except CancelledError:
            raise
        except Exception as error:
            raise ValueError(
                f"The old fit and all its measurements are kept, as the new one cannot take "
                f"{number_text(one.value)} at {scenario.layout.address(one.place)}: {error}"
            ) from error
    return scenario
