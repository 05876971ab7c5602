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

    assert isinstance(space, Points)
    return PointPosterior(model, space, observations, seed=seed)
