import numpy as np
import pandas as pd
import pytest
from fields import assert_same_answer, plain_model

import geogmrf

N = 60
RING = geogmrf.Graph.from_edges(np.arange(N), (np.arange(N) + 1) % N, n_nodes=N)
TRUTH = 10 + np.sin(2 * np.pi * np.arange(N) / N)
VALUES = np.where(np.arange(N) % 4 == 1, np.nan, TRUTH)


def test_values_on_a_graph_become_a_dataset():
    result = geogmrf.interpolate(VALUES, graph=RING)
    assert result.filled.dims == ("node",)
    np.testing.assert_array_equal(result.filled.where(result.is_observed), VALUES)
    np.testing.assert_allclose(result.filled, TRUTH, atol=0.05)


@pytest.mark.parametrize("seed", range(2))
def test_row_order_does_not_matter(seed):
    values, covariate = pd.Series(VALUES), pd.Series(np.cos(np.arange(N)), name="wave")
    keywords = {"graph": RING, "model": plain_model(), "covariates": covariate}
    shuffled = values.sample(frac=1, random_state=seed)
    result = geogmrf.interpolate(shuffled, **keywords)
    np.testing.assert_array_equal(result.node, shuffled.index)
    assert_same_answer(result.sortby("node"), geogmrf.interpolate(values, **keywords))


def test_masked_entries_are_gaps():
    masked = np.ma.array(np.arange(N), mask=np.isnan(VALUES))
    result = geogmrf.interpolate(masked, graph=RING, model=plain_model(), std=False)
    np.testing.assert_array_equal(result.is_observed, ~masked.mask)
    assert "posterior_std" not in result


def test_a_wrong_length_or_a_missing_graph_is_refused():
    with pytest.raises(ValueError, match="59 values for a graph of 60"):
        geogmrf.interpolate(VALUES[1:], graph=RING)
    with pytest.raises(ValueError, match="graph="):
        geogmrf.interpolate(VALUES)
