"""A fitted model as users hold it."""

import os
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geogmrf.geometry.places import Places
from geogmrf.interface.gmrf import GMRF
from geogmrf.io.files import replacing
from geogmrf.io.graph import Graph
from geogmrf.model import matern
from geogmrf.model.description import describe
from geogmrf.model.parameters import Model
from geogmrf.model.storage import model_from_json, model_to_json


class DGMRF(Model):
    """A fitted Deep GMRF: parameters, and no data. It comes from ``fit`` or ``load``."""

    @classmethod
    def of(cls, model: Model) -> "DGMRF":
        return cls(**{field.name: getattr(model, field.name) for field in fields(model)})

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the model as JSON, for ``geogmrf.load``. Only ``overwrite`` replaces an existing file."""
        with replacing(path, overwrite) as draft:
            draft.write_text(model_to_json(self, indent=1) + "\n", encoding="utf-8")

    def to_gmrf(self, graph: Graph) -> GMRF:
        """The prior on a graph, in information form and the data's units. See ``GMRF.from_dgmrf``."""
        if not self.is_continuous:
            return GMRF.from_dgmrf(self, graph)
        from geogmrf.model.point_data import Frame
        from geogmrf.model.point_prior import PointPrior

        if graph.grid is not None or "x" not in graph.dataset.coords:
            raise ValueError("The model was fitted on points. Pass a graph from Graph.from_points.")
        places = Places(
            np.column_stack([graph.dataset.x, graph.dataset.y]), bool(graph.dataset.attrs["lonlat"])
        )
        root = PointPrior(self.levels[0].layers[0], Frame.of(places).coordinates(places)).root() / self.scale
        return GMRF(precision := root.T @ root, precision.sum(axis=1) * self.offset)

    def variogram(self, distance: ArrayLike, azimuth: ArrayLike | None = None) -> NDArray[np.float64]:
        """Half the mean squared difference of two measurements that are so far apart, for a model of points.

        ``distance`` is in the model's ``units``, and on lon/lat data it is the chord. ``azimuth`` is in
        degrees from north, by default that of the longest range. ``variogram(inf)`` is the sill.
        """
        if not self.is_continuous:
            raise ValueError(
                "Only a model of points has a variogram. Fit one without graph=, grid= or layers=."
            )
        layer = self.levels[0].layers[0]
        angle = 0 if azimuth is None else np.radians(np.subtract(azimuth, layer.azimuth))
        stretched = np.abs(distance) * np.hypot(np.cos(angle), layer.anisotropy * np.sin(angle))
        field = matern.covariance(layer, np.zeros(())) - matern.covariance(layer, stretched)
        return self.scale**2 * field + self.noise_std**2 * (stretched != 0)

    def __repr__(self) -> str:
        return describe(self)


def load(path: str | os.PathLike[str]) -> DGMRF:
    """Read the model that ``DGMRF.save`` wrote to ``path``. A damaged file raises ValueError."""
    return DGMRF.of(model_from_json(Path(path).expanduser().read_bytes(), f"The file {os.fspath(path)}"))


def model_of(result: Any) -> DGMRF:
    """The model in a result's attributes."""
    return DGMRF.of(model_from_json(result.attrs["geogmrf_model"], "The model in the result's attributes"))
