"""What to do when a device runs out of memory. CuPy's OutOfMemoryError is a MemoryError."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

Answer = TypeVar("Answer")

_ADVICE = (
    "The device ran out of memory. Chunk the raster, as with raster.chunk(1024), or use smaller chunks. "
    "A table or graph that does not fit on a GPU needs device='cpu'."
)


class BatchWidth:
    """How many right-hand sides are solved at once. It halves whenever memory runs out, and stays so."""

    def __init__(self, widest: int) -> None:
        self._width = widest

    def run(self, work: Callable[[int], Answer]) -> Answer:
        """``work(width)``, begun again until it fits."""
        while (width := self._width) > 1:
            # Trying again inside an except block would keep the failed attempt's arrays alive.
            with suppress(MemoryError):
                return work(width)
            self._width = width // 2
        return work(1)


@contextmanager
def memory_advice() -> Iterator[None]:
    """Say what the user can do about a MemoryError. Also a decorator."""
    try:
        yield
    except MemoryError as error:
        if str(error).startswith(_ADVICE):
            raise
        raise MemoryError(f"{_ADVICE} ({error})") from error
