"""One slice of a result, read by place."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from geogmrf.io.base import Result
from geogmrf.plotting.drawing.footprints import Ids
from geogmrf.plotting.drawing.layout import Layout, on_plane
from geogmrf.plotting.drawing.points import Points
from geogmrf.plotting.drawing.viewport import Floats
from geogmrf.plotting.suspects import suspects_in


class ResultSlice:
    """Unless a read is ``exact``, a nearby cell may stand in where the places skip many."""

    def __init__(self, layout: Layout, result: Result) -> None:
        self.layout, self.result, self._read = layout, result, layout.reader(result)

    def has(self, *names: str) -> bool:
        return all(name in self.result for name in names)

    def read(self, names: Sequence[str], ids: Ids, exact: bool = False) -> list[Floats]:
        return self._read(names, ids, exact)

    def variable(self, name: str, ids: Ids, exact: bool = False) -> Floats:
        return self.read([name], ids, exact)[0]

    def observations(self, ids: Ids, exact: bool = False) -> Floats:
        filled, is_observed = self.read(["filled", "is_observed"], ids, exact)
        return np.where(is_observed == 1, filled, np.nan)

    def filled_gaps(self, ids: Ids) -> NDArray[np.bool_]:
        filled, is_observed = self.read(["filled", "is_observed"], ids)
        return (is_observed == 0) & ~np.isnan(filled)

    @cached_property
    def suspects(self) -> dict[int, float]:
        """The places whose values were screened out, and the value expected at each."""
        return suspects_in(self.result, self.layout, self._read) if self.has("filled", "is_observed") else {}

    def positions(self, places: Iterable[int]) -> Floats:
        """Rows of (x, y) on the plane."""
        return np.reshape([on_plane(self.layout, [self.layout.position(one)]) for one in places], (-1, 2))

    @cached_property
    def stations(self) -> Points | None:
        return self.layout.stations(self.result)
