"""What each of the two maps can show, and in which colours."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from geogmrf.maps.drawing.footprints import Ids
from geogmrf.maps.drawing.picture import Canvas, Pixels
from geogmrf.maps.drawing.scales import CORRELATION, PROBABILITY, Colouring, Scale, std_scale
from geogmrf.maps.drawing.viewport import Floats
from geogmrf.maps.study import Sheet, Study
from geogmrf.maps.wording import rounded_text
from geogmrf.posterior import Posterior
from geogmrf.transforms import Identity

_MOMENTS = ("posterior_mean", "posterior_std")
_SLICES_FOR_A_SCALE = 8


@dataclass(frozen=True)
class View:
    label: str
    scale: str
    variables: tuple[str, ...]


VIEWS = {
    "mean": View("Posterior mean", "value", ("posterior_mean",)),
    "std": View("Posterior std", "std", ("posterior_std",)),
    "predictive_std": View("Std of a new measurement", "predictive_std", ("predictive_std",)),
    "observations": View("Observations", "value", ("filled", "is_observed")),
    "filled": View("Filled field", "value", ("filled", "posterior_mean")),
    "faded": View("Mean, faded by its std", "value", _MOMENTS),
    "exceedance": View("Probability of exceeding", "probability", _MOMENTS),
    "draw": View("Posterior draw", "value", _MOMENTS),
    "correlation": View("Correlation with a place", "correlation", _MOMENTS),
}


@dataclass(frozen=True, eq=False)
class Legend:
    label: str
    scale: Scale
    faded_at: float | None = None
    """The std at which no colour is left."""


class Painter:
    """Turns a study into pictures. Scales hold still while measurements are added, so changes show."""

    def __init__(self, study: Study, colouring: Colouring) -> None:
        self._study, self._colouring = study, colouring
        self._scales: dict[str, Scale] = {}
        self._sample: Ids | None = None
        self.threshold = 0.0
        self.draw = 0
        self.anchor: int | None = None
        """The place that the correlation refers to."""
        self.outlines_gaps = False

    def available(self) -> list[str]:
        sheet = self._study.sheet
        return [
            name
            for name, view in VIEWS.items()
            if sheet.has(*view.variables) and (sheet.has_model or not self._needs_model(name))
        ]

    def _needs_model(self, name: str) -> bool:
        # After a transform the field is not Gaussian, so its mean and std do not give probabilities.
        return name in ("draw", "correlation") or (name == "exceedance" and self._study.is_transformed)

    def _question(self, name: str) -> Hashable:
        return {"draw": self.draw, "correlation": self.anchor, "exceedance": self.threshold}[name]

    def is_waiting(self, name: str) -> bool:
        """Whether the view needs a call of ``prepare``."""
        if not self._needs_model(name) or (question := self._question(name)) is None:
            return False
        return self._study.sheet.has_model and not self._study.sheet.has_answer(name, question)

    def prepare(self, name: str) -> None:
        """Ask the posterior for a view. This solves, and may take seconds."""
        if not self.is_waiting(name):
            return
        sheet, question = self._study.sheet, self._question(name)
        ask: dict[str, Callable[[Posterior, Any], Any]] = {
            "draw": _one_draw,
            "correlation": lambda posterior, place: posterior.correlation(self._study.atlas.address(place)),
            "exceedance": Posterior.exceedance,
        }
        sheet.keep_answer(name, question, ask[name](sheet.posterior, question))

    def paint(self, name: str, canvas: Canvas) -> Pixels:
        sheet, legend = self._study.sheet, self.legend(name)
        fading = gaps = None
        if legend.faded_at is not None:
            fading = np.clip(sheet.read(["posterior_std"], canvas.ids)[0] / legend.faded_at, 0, 1) ** 2
        if self.outlines_gaps and sheet.has("is_observed", "filled"):
            gaps = sheet.read(["is_observed"], canvas.ids)[0] == 0
            gaps &= ~np.isnan(sheet.read(["filled"], canvas.ids)[0])
        return canvas.paint(self._values(name, sheet, canvas.ids), legend.scale, fading=fading, gaps=gaps)

    def _values(self, name: str, sheet: Sheet, ids: Ids) -> Floats:
        if self._needs_model(name):
            is_ready = sheet.has_answer(name, self._question(name))
            return sheet.read_answer(name, ids) if is_ready else np.full(ids.shape, np.nan)
        first, *others = sheet.read(VIEWS[name].variables, ids)
        if name == "observations":
            return np.where(others[0] == 1, first, np.nan)
        return Identity().exceedance(first, others[0], self.threshold) if name == "exceedance" else first

    def legend(self, name: str) -> Legend:
        view, units = VIEWS[name], self._study.units
        label = f"{view.label} ({units})" if units and name != "correlation" else view.label
        if name == "exceedance":
            label = f"{view.label} {self.threshold:g} {units}".strip()
        if name == "correlation" and self.anchor is None:
            label += ": click one"
        faded_at = self.scale("std").high if name == "faded" else None
        if faded_at is not None:
            label += f": grey at ± {rounded_text(faded_at, faded_at)}"
        return Legend(label, self.scale(view.scale), faded_at)

    def scale(self, kind: str) -> Scale:
        scales = self._scales = self._scales or self._fitted_scales()
        if kind == "predictive_std" and kind not in scales:
            scales[kind] = std_scale(self._sampled([kind])[0], is_log=scales["value"].is_log)
        return scales[kind]

    def rescale(self, ids: Ids | None = None) -> None:
        """Fit the colours again: to some places of this slice, or to the whole result."""
        self._scales, self._sample = {}, ids

    def _fitted_scales(self) -> dict[str, Scale]:
        names = [name for name in _MOMENTS if self._study.sheet.has(name)] or ["filled"]
        values, *stds = self._sampled(names)
        scale = self._colouring.scale(values)
        scales = {"value": scale, "probability": PROBABILITY, "correlation": CORRELATION}
        return scales | {"std": std_scale(stds[0], is_log=scale.is_log)} if stds else scales

    def _sampled(self, names: list[str]) -> list[Floats]:
        study = self._study
        ids = study.atlas.sample() if self._sample is None else self._sample
        positions = [study.position]
        if self._sample is None and not study.is_lazy:
            every = list(np.ndindex(*map(len, study.atlas.stack.values())))
            positions = every[:: -(-len(every) // _SLICES_FOR_A_SCALE)]
        return list(np.hstack([study.sheet_at(position).read(names, ids) for position in positions]))


def _one_draw(posterior: Posterior, number: int) -> Any:
    draws = posterior.sample(1, seed=number)
    return draws["draw_0"] if hasattr(draws, "columns") else draws.isel(draw=0, drop=True)
