import os
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest

SHARED_DATA = Path(os.environ.get("GEOGMRF_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip(f"the real data sets are not in {SHARED_DATA}; set GEOGMRF_DATA")
    return SHARED_DATA


@pytest.fixture
def cupy():
    """CuPy where there is a GPU, and otherwise a strict stand-in that runs its kernels on the host."""
    from gpu_stand_in import standing_in

    from geogmrf.kernels.device import gpu

    try:
        choice = nullcontext(gpu().xp)
    except ValueError:
        if shutil.which("g++") is None:
            pytest.skip("there is neither a GPU nor g++ to run its kernels")
        choice = standing_in()
    with choice as module:
        yield module
