"""How CPU kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Any:
    """Compile serially and release the GIL, because Numba's own threads do not survive Dask or a fork.

    The cache misses changes in other files, so a kernel may only call kernels of its own file.
    """
    compiled: Any = numba.njit(nogil=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")(
        function
    )
    with suppress(RuntimeError):  # No writable folder: compile in each process.
        compiled.enable_caching()
    return compiled
