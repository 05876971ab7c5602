"""The posterior that suits a model."""

from geogmrf.geometry.network import Space
from geogmrf.inference.field_posterior import FieldPosterior, field_posterior
from geogmrf.model.observations import Observations
from geogmrf.model.parameters import Model


def posterior_for(
    model: Model, space: Space, observations: Observations, *, seed: int = 0, device: str = "cpu"
) -> FieldPosterior:
    return field_posterior(model, space, observations, seed=seed, device=device)
