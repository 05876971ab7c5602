"""The settings of a fit, and how far it has got."""

from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

import ipywidgets
import numpy as np

from geogmrf.maps.fitting import start_fit
from geogmrf.maps.state import ViewState
from geogmrf.maps.store import Store
from geogmrf.maps.widgets.controls import Text, button, row
from geogmrf.maps.wording import parse_number

_USUAL_LAYERS = (1, 2, 3, 4)


class FitPanel:
    """A form: its fields take effect when Refit is pressed."""

    def __init__(self, store: Store, data: Any, column: Hashable | None, keywords: Mapping[str, Any]) -> None:
        self._start, self._keywords = partial(start_fit, store, data, column), keywords
        layers, noise = keywords.get("layers"), keywords.get("noise_std")
        self._has_own_noise = noise is not None and (isinstance(noise, str) or np.ndim(noise) > 0)
        counts = sorted({*_USUAL_LAYERS, layers or 1})
        self.layers = ipywidgets.Dropdown(
            description="Layers",
            options=[("automatic", None), *((str(count), count) for count in counts)],
            index=0 if layers is None else counts.index(layers) + 1,
            disabled=keywords.get("model") is not None,
        ).add_class("gmrf-field")
        self.noise = ipywidgets.Text(
            "" if noise is None or self._has_own_noise else str(noise),
            description="Noise std",
            placeholder="as given" if self._has_own_noise else "estimate it",
        ).add_class("gmrf-field")
        if self.layers.disabled:
            self.layers.tooltip = "The model that was given sets the layers"
        refit = button(store, "Refit", "Fit again with these settings", self.start, "refresh")
        self._summary = Text("gmrf-note")
        # Counts have their own noise.
        fields = [self.layers] if store.state.scenario.quantity.is_rate else [self.layers, self.noise]
        self.widget = row(*fields, refit, self._summary)

    def display(self, state: ViewState) -> None:
        self._summary.say(state.fit_summary or "")

    def start(self) -> None:
        noise_std = self._keywords["noise_std"] if self._has_own_noise else None
        if self.noise.value.strip():
            noise_std = parse_number(self.noise.value, "The noise std")
        self._start({**self._keywords, "layers": self.layers.value, "noise_std": noise_std})
