"""Translation between xarray, geopandas or Dask objects and plain arrays."""
