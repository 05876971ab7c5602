import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from scipy import sparse
from scipy.spatial import ConvexHull, Delaunay

from geogmrf import Graph


def pairs(graph):
    source, target, _ = graph.edges()
    return set(zip(source.tolist(), target.tolist(), strict=True))


def sides(triangles):
    return {tuple(sorted((int(a), int(b)))) for t in triangles for a, b in zip(t, np.roll(t, 1), strict=True)}


def squares(n, side=1.0):
    return gpd.GeoSeries([shapely.box(i, j, i + side, j + side) for j in range(n) for i in range(n)])


def test_repeated_edges_count_once_and_loops_not_at_all():
    graph = Graph.from_edges([0, 1, 2, 2], [1, 0, 2, 3], [1.0, 3.0, 5.0, 0.0], n_nodes=4)
    expected = np.zeros((4, 4))
    expected[0, 1] = expected[1, 0] = 2
    np.testing.assert_array_equal(graph.adjacency().toarray(), expected)
    assert repr(graph) == "<Graph: 4 nodes, 1 edge, 3 components, 2 isolates>"


@pytest.mark.parametrize(
    ("edges", "keywords", "message"),
    [
        (([0], [5]), {"n_nodes": 3}, "out of range"),
        (([-1], [1]), {}, "out of range"),
        (([0], [1], [-1.0]), {}, "negative"),
        (([0], [1], [np.nan]), {}, "NaN"),
        (([0, 1], [1]), {}, "one entry per edge"),
        (([0.5], [1]), {}, "whole node numbers"),
        ((["a"], ["z"]), {"index": ["a", "b"]}, "'z' is not in"),
        (([], []), {}, "n_nodes"),
    ],
)
def test_bad_edges_are_refused_by_name(edges, keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Graph.from_edges(*edges, **keywords)


def test_labels_and_weights_survive_scipy_and_libpysal():
    pytest.importorskip("libpysal")
    graph = Graph.from_edges(["z", "a"], ["a", "m"], [2.0, 3.0], index=["z", "lonely", "a", "m"])
    theirs = graph.to_libpysal()
    assert theirs["a"].to_dict() == {"z": 2.0, "m": 3.0}
    copies = Graph.from_libpysal(theirs), Graph.from_scipy(graph.to_scipy(), graph.index)
    for copy in (*copies, Graph.from_libpysal(theirs.to_W())):
        assert copy.index.tolist() == ["z", "lonely", "a", "m"]
        assert (copy.adjacency() != graph.adjacency()).nnz == 0
    with pytest.raises(ValueError, match="square"):
        Graph.from_scipy(sparse.eye_array(2, 3))


@pytest.mark.parametrize("side", [1.0, 1 - 1e-4, 1 + 1e-4])
def test_queen_and_rook_see_through_hairline_gaps_and_overlaps(side):
    assert Graph.from_polygons(squares(3, side)).n_edges == 20
    assert Graph.from_polygons(squares(3, side), "rook").n_edges == 12


def test_a_real_gap_needs_a_tolerance():
    assert Graph.from_polygons(squares(3, 0.9)).n_edges == 0
    assert Graph.from_polygons(squares(3, 0.9), tolerance=0.11).n_edges == 12


def test_t_junctions_are_weighted_by_shared_length():
    shapes = [shapely.box(0, 0, 10, 1), shapely.box(1, 1, 2, 2), shapely.box(4, 1, 7, 2)]
    weights = Graph.from_polygons(shapes, "rook", weights="boundary").adjacency().toarray()
    assert weights[1, 2] == 0
    assert weights[0, 2] / weights[0, 1] == pytest.approx(3, rel=0.01)


@pytest.mark.parametrize("contiguity", ["queen", "rook"])
def test_an_invalid_ring_has_neighbours(contiguity):
    bow_tie = shapely.Polygon([(0, 0), (1, 1), (1, 0), (0, 1)])
    assert pairs(Graph.from_polygons([bow_tie, shapely.box(1, -1, 2, 2)], contiguity)) == {(0, 1)}


def test_polygons_meet_across_the_dateline():
    boxes = [shapely.box(179, 0, 180, 1), shapely.box(-180, 0, -179, 1), shapely.box(0, 1, 1, 2)]
    unsplit = shapely.Polygon([(179.5, 1), (-179.5, 1), (-179.5, 2), (179.5, 2)])
    assert pairs(Graph.from_polygons(gpd.GeoSeries([*boxes, unsplit], crs=4326))) == {(0, 1), (0, 3), (1, 3)}


@pytest.mark.parametrize(
    "index",
    [pd.Index(list("dcba")), pd.MultiIndex.from_product([["x", "y"], [2, 1]]), pd.Index([7, 7, 3, 3])],
)
def test_any_index_is_kept(index):
    graph = Graph.from_polygons(squares(2).set_axis(index), "rook")
    assert graph.index.equals(index)
    assert pairs(graph) == {(0, 1), (0, 2), (1, 3), (2, 3)}


def test_planar_points_are_triangulated_whatever_their_units():
    xy = np.random.default_rng(0).random((60, 2))
    graph, moved = Graph.from_points(xy), Graph.from_points(1e5 * xy + 4e6)
    assert pairs(graph) == sides(Delaunay(xy).simplices)
    np.testing.assert_allclose(moved.adjacency().toarray(), graph.adjacency().toarray())


def test_points_on_the_globe_are_triangulated_on_the_sphere():
    vectors = np.random.default_rng(0).standard_normal((80, 3))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    lonlat = np.degrees([np.arctan2(vectors[:, 1], vectors[:, 0]), np.arcsin(vectors[:, 2])]).T
    assert pairs(Graph.from_points(lonlat, lonlat=True)) == sides(ConvexHull(vectors).simplices)


@pytest.mark.parametrize("method", ["delaunay", "nearest"])
def test_the_dateline_is_no_special_place(method):
    lon, lat = np.random.default_rng(0).uniform([-5, 60], [5, 70], (50, 2)).T
    here, there = (
        Graph.from_points(gpd.GeoSeries.from_xy(x, lat, crs=4326), method) for x in (lon, lon % 360 - 180)
    )
    np.testing.assert_allclose(here.adjacency().toarray(), there.adjacency().toarray())


def test_nearness_is_by_true_distance():
    # At 80°N three degrees east are nearer than one degree north.
    points = np.array([[0, 80], [3, 80], [0, 81], [0, 81.1]])
    assert pairs(Graph.from_points(points, "nearest", k=1, lonlat=True)) == {(0, 1), (2, 3)}


def test_points_in_a_line_form_a_chain():
    assert pairs(Graph.from_points([[0, 0], [3, 6], [1, 2], [2, 4]])) == {(0, 2), (2, 3), (1, 3)}
    assert Graph.from_points([[1, 1]]).n_edges == 0
    equator = np.column_stack([np.arange(0, 360, 30), np.zeros(12)])
    assert (np.diff(Graph.from_points(equator, lonlat=True).adjacency().indptr) == 2).all()


def test_rows_at_one_place_share_a_node():
    graph = Graph.from_points([[0, 0], [1, 0], [0, 0], [np.nan, 1], [0, 1]])
    assert graph.row_nodes.tolist() == [0, 1, 0, -1, 2]
    assert repr(graph).startswith("<Graph: 3 nodes for 5 rows, 3 edges")


def test_wrong_geometry_is_refused():
    with pytest.raises(TypeError, match="from_points"):
        Graph.from_polygons([shapely.Point(0, 0)])
    with pytest.raises(ValueError, match="latitudes"):
        Graph.from_points([[50, 120], [51, 121]], lonlat=True)
    with pytest.raises(ValueError, match="'queen' or 'rook'"):
        Graph.from_polygons(squares(2), "bishop")


def test_a_raster_is_described_without_edges():
    pytest.importorskip("rioxarray")
    coords = {"y": 30.0 * np.arange(4), "x": 20.0 * np.arange(5)}
    graph = Graph.from_raster(xr.DataArray(np.zeros((4, 5)), coords).rio.write_crs(32611))
    assert repr(graph) == "<Graph: raster of 4 × 5 cells, each 30 × 20 m, WGS 84 / UTM zone 11N>"
    assert "source" not in graph.dataset
    assert graph.n_edges == 31
