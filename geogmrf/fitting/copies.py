"""Keep rows that were entered twice from passing for proof that there is no noise."""

from dataclasses import replace

import numpy as np

from geogmrf.model.observations import Observations


def without_copies(observations: Observations) -> Observations:
    """Where all of a node's measurements are equal and of unknown noise, only the first is kept."""
    if observations.nodes is None:
        return observations
    rows = np.flatnonzero(~np.isnan(observations.values) & np.isnan(observations.row_noise))
    _, first, groups = np.unique(observations.nodes[rows], return_index=True, return_inverse=True)
    n_other = np.bincount(groups, observations.values[rows] != observations.values[rows[first]][groups])
    values = observations.values.copy()
    values[rows[(n_other[groups] == 0) & (first[groups] != np.arange(rows.size))]] = np.nan
    return replace(observations, values=values)
