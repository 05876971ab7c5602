import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data sets are not in ../shared/data")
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
