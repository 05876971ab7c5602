"""What a new process imports, compiles and says."""

import os
import subprocess
import sys

from geogmrf.kernels.jit import NOTICE

USE_A_KERNEL = "import numpy; from geogmrf.kernels.device import dot; print(dot(*numpy.ones((2, 3, 1))))"


def run(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True, check=True
    )


def test_compilation_is_announced_only_when_it_happens(tmp_path):
    first, second = (run(USE_A_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert first.stdout == second.stdout == "3.0\n"
    assert first.stderr.count(NOTICE) == 1 and NOTICE not in second.stderr


def test_a_raster_is_filled_without_the_optional_packages():
    optional = ["dask", "geopandas", "rioxarray", "ipywidgets", "ipyleaflet", "shapely", "pyproj", "zarr"]
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({optional}))\n"
        "import geogmrf; from geogmrf import samples\n"
        "print(int(samples.with_clouds(samples.dem()[:30, :30]).gmrf.interpolate(std=False).filled.count()))"
    )
    assert run(code).stdout == "900\n"
