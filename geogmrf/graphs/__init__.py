"""Who neighbours whom: grids, polygons, points and edge lists."""
