"""Work arrays are reused, but never while anything still sees them."""

import numpy as np

from geogmrf.kernels.recycling import empty, recycling

ARRAY = (1 << 16, 16), np.dtype("float32")


def test_memory_is_reused_once_the_last_view_is_gone():
    with recycling():
        first = empty(*ARRAY)
        address, view = first.ctypes.data, first[5:].ravel()[::2]
        del first
        second = empty(*ARRAY)
        assert not np.shares_memory(view, second)
        del view
        assert empty(*ARRAY).ctypes.data == address


def test_an_array_outlives_its_block():
    with recycling():
        kept = empty(*ARRAY)
        kept[:] = 1
    with recycling():
        empty(*ARRAY)[:] = 2
    assert (kept == 1).all()
