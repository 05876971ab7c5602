# conda env create -f environment.yml && conda activate geogmrf
name: geogmrf
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - dask>=2025.1
  - distributed>=2025.1
  - geopandas>=1.0.1
  - ipyleaflet>=0.19
  - ipywidgets>=8.1
  - jupyterlab>=4.2
  - libpysal
  - matplotlib-base>=3.8.4
  - netcdf4>=1.7.2
  - numba>=0.60
  - numpy>=2.0
  - pandas>=2.2.2
  - pint>=0.24.4
  - psutil>=5.9.4
  - pyarrow>=17
  - pyogrio>=0.12
  - pyproj>=3.6.1
  - rasterio>=1.4
  - rioxarray>=0.18.2
  - scipy>=1.15
  - shapely>=2.1
  - threadpoolctl>=3.3
  - tqdm>=4.66
  - xarray>=2025.7.1
  - zarr>=3.1.1
  # For an NVIDIA GPU, add:
  # - cupy>=14
  - pip
  - pip:
      - .
