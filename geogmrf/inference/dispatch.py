"""The posterior that suits a model."""

from typing import Any

from geogmrf.geometry.network import Points, Space
from geogmrf.inference.field_posterior import field_posterior
from geogmrf.model.observations import Observations
from geogmrf.model.parameters import Model


def posterior_for(
    model: Model, space: Space, observations: Observations, *, seed: int = 0, device: str = "cpu"
) -> Any:
    """A FieldPosterior, or a PointPosterior, which answers the same questions on the CPU."""
    if not model.is_continuous:
        return field_posterior(model, space, observations, seed=seed, device=device)
    from geogmrf.inference.point_posterior import PointPosterior

    if not isinstance(space, Points):
        raise ValueError(
            "This model was fitted on points, and fills only points, without graph= or grid=. "
            "Fit a new model, with the keywords that you fill with."
        )
    if model.units != space.units and "map units" not in (model.units, space.units):
        raise ValueError(
            f"This model has its range in {model.units}, and these points are in {space.units}. "
            "Reproject them to the CRS of the fit, or fit a new model."
        )
    return PointPosterior(model, space, observations, seed=seed)
