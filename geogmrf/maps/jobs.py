"""Slow work off the kernel's thread, with progress and cancelling."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

from geogmrf.interface.screening import WARNS
from geogmrf.progress import watching


class Jobs:
    """Runs one job at a time and in order, as a posterior's solver serves only one."""

    def __init__(self, on_error: Callable[[Exception], None]) -> None:
        self.on_progress: Callable[[str, float], None] = lambda activity, share: None
        """Hears an empty activity when a job has ended."""
        # The map rings and counts suspects, and a warning would only be printed under it.
        self._on_error, self._executor = on_error, ThreadPoolExecutor(1, "geogmrf-map", WARNS.set, (False,))
        self._last: Future[None] | None = None
        self._running = threading.Event()
        self._by_key: dict[str, threading.Event] = {}
        self._is_closed = False

    def submit(self, description: str, work: Callable[[], None], *, key: str | None = None) -> Future[None]:
        """A job cancels the earlier one with its ``key``."""
        cancelled = threading.Event()
        if key is not None:
            if key in self._by_key:
                self._by_key[key].set()
            self._by_key[key] = cancelled

        def report(activity: str, done: int = 0, total: int | None = None) -> None:
            if cancelled.is_set() or self._is_closed:
                raise CancelledError
            self.on_progress(activity, done / total if total else done / (done + 10))

        def run() -> None:
            self._running = cancelled
            try:
                report(description)
                with watching(report):
                    work()
            except CancelledError:
                raise
            except Exception as error:
                self._on_error(error)
                raise
            finally:
                self.on_progress("", 0)

        self._last = future = self._executor.submit(run)
        return future

    def cancel(self) -> None:
        """The running job stops at its next step. Those behind it were asked for too, and still run."""
        self._running.set()

    def wait(self) -> None:
        """Until no job is left, also of those that jobs submit."""
        while (last := self._last) is not None:
            last.exception()
            if last is self._last:
                return

    def close(self) -> None:
        self._is_closed = True
        self._executor.shutdown()
