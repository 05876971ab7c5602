"""Where stations and polygons lie on a raster: the lattice that takes them in, and the cells of each."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from geogmrf.geometry.coverage import bilinear_weights, covered_shares
from geogmrf.geometry.features import Features
from geogmrf.geometry.grid import Grid
from geogmrf.geometry.places import Places
from geogmrf.geometry.sphere import displacement, nearest_turn
from geogmrf.io.rasters.cells import cell_indices, covered_areas
from geogmrf.io.rasters.geometry import RasterGeometry
from geogmrf.io.tables.grid_template import refuse_large_grid
from geogmrf.model import defaults
from geogmrf.model.footprints import Footprints

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# The lattice grows by up to so many cells on each side, to take in what lies beyond the raster.
MAX_PADDING = 250
# A station this many cells from the domain, as on a coast, belongs to the nearest cell inside.
SNAP_CELLS = 1.5
# So many cells are no distance: from a cell's centre, or beyond the raster's edge.
HAIR = 1e-3
# A polygon's value says too little about the part on the lattice, if that is less than this share of it.
MIN_ON_LATTICE = 0.499
# A domain says where the field is, so any part in it will do, unless it is a mere sliver.
MIN_IN_DOMAIN = 0.099


class Placement(NamedTuple):
    lattice: Grid
    cell_nodes: Integers
    """Of each of the raster's cells."""
    nodes: Integers
    """Of each shape, or -1 if it is unused."""
    shapes: Footprints
    """Of each shape. Those of unused ones are empty."""
    shares: sparse.csr_array
    """Of each cell that lies in each shape."""

    def footprints(self, chosen: Integers, first_row: int) -> Footprints | None:
        """For rows of the ``chosen`` shapes. A station at the centre of its cell needs none."""
        rows = np.flatnonzero((self.shapes.is_area | (self.shapes.subcell > 0))[chosen])
        own = self.shapes.some(chosen[rows], first_row + rows)
        overlap = own.weights @ np.clip(self.shares[chosen].sum(axis=0) - 1, 0, 1)
        return replace(own, overlap=overlap * own.is_area * (overlap > HAIR)) if rows.size else None


def placed(features: Features, geometry: RasterGeometry, is_wanted: NDArray[np.bool_]) -> Placement:
    """Polygons are areas. Any other shape is a station at its centroid."""
    grid, count = geometry.grid, is_wanted.size
    polygons, owners = _polygons(features.shapes, is_wanted & features.centres.is_known)
    is_area = np.bincount(owners, minlength=count) > 0
    positions = cell_positions(features, geometry, is_wanted & ~is_area)
    corner, lattice = np.zeros(2, np.int64), grid
    if geometry.planes is None:
        polygons = _in_cells(polygons, features.centres.xy[owners, 0], features.angle, geometry)
        if grid.domain is None:
            vertices, parts = shapely.get_coordinates(polygons, return_index=True)
            lattice, corner = _grown(grid, positions, vertices, owners[parts])
        shares = covered_shares(lattice, shapely.transform(polygons, lambda own: own + corner), owners, count)
        sizes = np.bincount(owners, shapely.area(polygons), count).astype(np.float64)
        by_row = covered_areas(replace(geometry, grid=replace(grid, domain=None)), None)[:: grid.shape[1]]
        cell_areas = by_row.take(np.arange(lattice.shape[0]) - corner[0], mode="clip").repeat(
            lattice.shape[1]
        )
    else:
        cell_areas, shares, sizes = _curvilinear_shares(features, geometry, polygons, owners)
    numbers = np.arange(lattice.n_cells).reshape(lattice.shape)
    cell_nodes = numbers[corner[0] :, corner[1] :][: grid.shape[0], : grid.shape[1]].ravel()

    is_usable = shares.sum(axis=1) >= MIN_ON_LATTICE * sizes
    if lattice.domain is not None:
        shares = sparse.csr_array(shares * lattice.domain.ravel())
        is_usable = is_usable & (shares.sum(axis=1) >= MIN_IN_DOMAIN * sizes)
    shares = sparse.csr_array(shares * is_usable[:, None])
    shares.eliminate_zeros()
    areas = sparse.csr_array(shares * cell_areas)
    areas = sparse.csr_array(areas / np.maximum(areas.sum(axis=1), 1e-300)[:, None])
    # The less of its cells a polygon fills, the more it is like a station.
    unresolved = np.maximum(1 - (areas * shares).sum(axis=1) / defaults.RESOLVED_FILL, 0) ** 2
    unresolved /= np.maximum(shares.sum(axis=1), 1)

    nodes, offsets = _nearest_nodes(lattice, positions + corner)
    stations = np.flatnonzero(nodes >= 0)
    spread = sparse.eye_array(count, format="csc")[:, stations]
    weights = sparse.csr_array(areas + spread @ bilinear_weights(lattice, nodes[stations], offsets[stations]))
    between = np.where(is_area, 2 * unresolved, 4 * (np.abs(offsets) * (1 - np.abs(offsets))).sum(axis=1))
    # A few such polygons would say too little about the model's noise, which every cell's interval has in it.
    has_noise = unresolved[shares.sum(axis=1) > 0].sum() > defaults.MIN_UNRESOLVED * is_area.sum()
    shapes = Footprints(
        lattice,
        np.arange(count),
        weights,
        is_area,
        defaults.SUBCELL_SHARE * between,
        np.where(is_area, unresolved * has_noise, 1),
        np.zeros(count),
    )
    return Placement(lattice, cell_nodes, np.where(is_area, _central_nodes(shapes), nodes), shapes, shares)


def _polygons(
    shapes: NDArray[np.object_], is_wanted: NDArray[np.bool_]
) -> tuple[NDArray[np.object_], Integers]:
    """Valid single polygons, and the shape that each is a part of."""
    owners = np.flatnonzero(is_wanted & (shapely.get_dimensions(shapes) == 2))
    parts = shapely.make_valid(shapes[owners])
    while (shapely.get_type_id(parts) > shapely.GeometryType.POLYGON).any():
        parts, numbers = shapely.get_parts(parts, return_index=True)
        owners = owners[numbers]
    has_area = shapely.area(parts) > 0
    return parts[has_area], owners[has_area]


def _in_cells(
    polygons: NDArray[np.object_], centres: Floats, angle: float, geometry: RasterGeometry
) -> NDArray[np.object_]:
    """With (row, column) as coordinates. Each moves by whole turns with its centre, to stay in one piece."""
    xy, owners = shapely.get_coordinates(polygons, return_index=True)
    x, y = xy.T / angle
    if geometry.spherical:
        x = x + (nearest_turn(centres, geometry.x.centres[[0, -1]].mean()) - centres)[owners]
    return shapely.transform(
        polygons, lambda _: np.column_stack([geometry.y.index_of(y), geometry.x.index_of(x)])
    )


def _grown(grid: Grid, stations: Floats, vertices: Floats, owners: Integers) -> tuple[Grid, Integers]:
    """With the stations that are near, and the polygons that are near as a whole or in part.

    It also returns the row and column of the raster's first cell.
    """
    last, places = np.array(grid.shape) - 1, np.vstack([stations, vertices])
    beyond = np.ceil(np.abs(places - last / 2) - last / 2 - 0.5 - HAIR) * [1, not grid.wraps]
    shapes = np.append(np.arange(len(stations)), owners)
    is_near = (np.bincount(shapes, (beyond <= MAX_PADDING).all(axis=1)) > 0)[shapes]
    beyond = np.nan_to_num(beyond.clip(0, MAX_PADDING) * np.sign(places - last / 2))[is_near].astype(np.int64)
    before, after = -beyond.min(axis=0, initial=0), beyond.max(axis=0, initial=0)
    if not (before.any() or after.any()):
        return grid, before
    n_rows, n_columns = (before + last + after + 1).tolist()
    refuse_large_grid(n_rows * n_columns)
    widths = None if grid.row_width is None else np.pad(grid.row_width, (before[0], after[0]), "edge")
    return replace(grid, shape=(n_rows, n_columns), row_width=widths), before


def _nearest_nodes(grid: Grid, positions: Floats) -> tuple[Integers, Floats]:
    """Of each station, or -1, and its offset from that cell's centre, at most to the cell's edge."""
    last, nodes = np.array(grid.shape) - 1, np.full(len(positions), -1)
    known = np.flatnonzero(~np.isnan(positions[:, 0]))
    if grid.domain is None:
        known = known[(np.abs(positions[known] - last / 2) <= last / 2 + 0.5 + HAIR).all(axis=1)]
        cells = np.floor(positions[known] + 0.5 + HAIR**2).clip(0, last).astype(np.int64)
    else:
        inside = np.argwhere(grid.domain)
        nearest = KDTree(inside).query(positions[known] + HAIR**2, distance_upper_bound=SNAP_CELLS)[1]
        # The tree answers with its size where nothing is near.
        known, cells = known[nearest < len(inside)], inside[nearest[nearest < len(inside)]]
    offsets = np.zeros_like(positions)
    nodes[known], offsets[known] = cells @ [grid.shape[1], 1], (positions[known] - cells).clip(-0.5, 0.5)
    # Rounding takes out what a round trip through another CRS leaves.
    return nodes, np.round(offsets * 2**14) / 2**14 * (np.abs(offsets) > HAIR)


def _central_nodes(shapes: Footprints) -> Integers:
    """The cell of each footprint that is nearest to its middle, in the basin that holds most of it, or -1."""
    entries, grid = shapes.weights.tocoo(), shapes.grid
    nodes = np.full(shapes.rows.size, -1)
    nodes[entries.row] = entries.col
    middles = np.transpose(np.divmod(nodes, grid.shape[1])) + shapes.moments(nodes)[0] + [HAIR, HAIR / 3]
    distances = ((np.transpose(np.divmod(entries.col, grid.shape[1])) - middles[entries.row]) ** 2).sum(
        axis=1
    )
    keys = [-distances]
    if grid.domain is not None:
        basins = ndimage.label(grid.domain)[0].ravel()[entries.col]
        keys.append(
            sparse.csr_array((entries.data, (entries.row, basins)), (nodes.size, grid.n_cells + 1))[
                entries.row, basins
            ].round(6)
            if entries.nnz
            else distances
        )
    order = np.lexsort([*keys, entries.row])
    best = order[np.diff(entries.row[order], append=-1) != 0]
    nodes[entries.row[best]] = entries.col[best]
    return nodes


def cell_positions(features: Features, geometry: RasterGeometry, is_wanted: NDArray[np.bool_]) -> Floats:
    """Each centroid's (row, column), counted from the first cell's centre. NaN where it has none."""
    places = Places(
        np.where(is_wanted[:, None], features.centres.xy / features.angle, np.nan), geometry.spherical
    )
    if geometry.planes is None:
        return cell_indices(geometry, *places.xy.T)
    ys, xs = geometry.centres()
    centres = Places(np.column_stack([xs.ravel(), ys.ravel()]), geometry.spherical).cartesian
    tree, known = KDTree(centres), np.flatnonzero(places.is_known)
    distances, nodes = tree.query(places[known].cartesian)
    is_on_grid = distances <= 1.5 * tree.query(centres[nodes], [2])[0][:, 0]
    known, cells = known[is_on_grid], np.transpose(np.divmod(nodes[is_on_grid], xs.shape[1]))

    def step_to(y: Floats, x: Floats) -> NDArray:
        return displacement(ys[*cells.T], xs[*cells.T], y, x, geometry.spherical)

    # The step from the nearest centre, in units of that cell's two sides.
    sides = []
    for unit in np.eye(2, dtype=np.int64):
        sign = np.where((cells + unit < xs.shape).all(axis=1), 1, -1)
        beside = (cells + np.outer(sign, unit)).T
        sides.append(sign * step_to(ys[*beside], xs[*beside]))
    (down, across), step = sides, step_to(*places.xy[known].T[::-1])
    offsets = np.imag([step * across.conj(), down * step.conj()]) / np.imag(down * across.conj())
    positions = np.full((len(places), 2), np.nan)
    positions[known] = (cells + offsets.T).clip(-0.5, np.subtract(xs.shape, 0.5))
    return positions


def _curvilinear_shares(
    features: Features, geometry: RasterGeometry, polygons: NDArray[np.object_], owners: Integers
) -> tuple[Floats, sparse.csr_array, Floats]:
    """Each cell's area, the share of it in each shape, and each shape's size in cells."""
    geometry, count = replace(geometry, grid=replace(geometry.grid, domain=None)), features.shapes.size
    cell_areas = np.maximum(covered_areas(geometry, None), 1e-300)
    if not polygons.size:
        return cell_areas, sparse.csr_array((count, cell_areas.size)), np.zeros(count)
    parts = sparse.vstack([sparse.csr_array(covered_areas(geometry, own)[None]) for own in polygons])
    areas = (
        sparse.csr_array((np.ones(owners.size), (owners, np.arange(owners.size))), (count, owners.size))
        @ parts
    )
    whole = np.bincount(
        owners, Features(polygons, features.lonlat).areas(None, np.arange(owners.size)), count
    )
    shares = sparse.csr_array(areas / cell_areas)
    return cell_areas, shares, shares.sum(axis=1) * whole / np.maximum(areas.sum(axis=1), 1e-300)
