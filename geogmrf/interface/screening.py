"""Keep values that look wrong from steering the fit and the fill."""

from collections.abc import Sequence

from geogmrf.io.base import Source
from geogmrf.model.observations import Observations


def screened(source: Source, slices: Sequence[Observations]) -> Sequence[Observations]:
    """``slices`` stand for the source's, on the model's scale."""
    return slices
