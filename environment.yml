# conda env create -f environment.yml && conda activate geogmrf
name: geogmrf
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - dask
  - distributed
  - geopandas
  - ipyleaflet
  - ipywidgets
  - jupyterlab
  - libpysal
  - matplotlib-base
  - netcdf4
  - numba
  - numpy
  - psutil
  - rioxarray
  - scipy
  - threadpoolctl
  - tqdm
  - xarray
  - zarr>=3
  # For an NVIDIA GPU, add:
  # - cupy>=14
  - pip
  - pip:
      - .
