"""How CPU kernels are compiled."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import event

NOTICE = "geogmrf is compiling its kernels. That takes some seconds, and only the first time."


class _Notice(event.Listener):
    """Says once why a call is slow. Loading a kernel from the cache sends no event."""

    is_given = False

    def on_start(self, compilation: event.Event) -> None:
        if not self.is_given and compilation.data["dispatcher"].py_func.__module__.startswith("geogmrf."):
            self.is_given = True
            print(NOTICE, file=sys.stderr, flush=True)

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())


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
