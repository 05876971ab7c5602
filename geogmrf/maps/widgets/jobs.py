"""Slow work off the kernel's thread, with progress, cancelling, and errors that show in the widget."""

import asyncio
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import ipywidgets

from geogmrf.maps.widgets.text import Text, button, row, set_visible
from geogmrf.progress import watching

_SETTLING_SECONDS = 0.02


class Jobs:
    """Runs one job at a time, as a posterior's solver serves only one."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "geogmrf-map")
        self._generation = 0
        self._last: Future[None] | None = None
        self.error: Exception | None = None
        self._activity, self._message = Text("gmrf-activity"), Text("gmrf-message")
        self._bar = ipywidgets.FloatProgress(max=1)
        cancel, dismiss = button("Cancel", "Stop the computation"), button("", "Dismiss", "times")
        cancel.on_click(lambda _: self.cancel())
        dismiss.on_click(lambda _: self._show_error(None))
        self.progress = row(self._activity, self._bar, cancel).add_class("gmrf-progress")
        self.alert = row(self._message, dismiss, style_class="gmrf-error")
        set_visible(self.progress, False)
        set_visible(self.alert, False)

    def submit(self, description: str, work: Callable[[], None]) -> Future[None]:
        generation = self._generation

        def report(activity: str, done: int = 0, total: int | None = None) -> None:
            if generation != self._generation:
                raise CancelledError
            self._activity.say(f"{activity}…")
            self._bar.value = done / total if total else done / (done + 10)

        def run() -> None:
            report(description)
            set_visible(self.progress, True)
            try:
                with watching(report):
                    work()
            except CancelledError:
                raise
            except Exception as error:
                self._show_error(error)
                raise
            finally:
                set_visible(self.progress, False)

        self._last = self._executor.submit(run)
        return self._last

    def cancel(self) -> None:
        """The running job stops at its next step, and those behind it never start."""
        self._generation += 1
        self._activity.say("Cancelling…")

    def wait(self) -> None:
        """Until no job is left, also of those that jobs submit."""
        while self._last is not None and not self._last.done():
            self._last.exception()

    def close(self) -> None:
        self.cancel()
        self._executor.shutdown()

    def guarded(self, action: Callable[[], Any]) -> Callable[..., None]:
        """A widget callback. ipywidgets would send its errors to a log that nobody has open."""

        def callback(*_: Any) -> None:
            with self.showing_errors():
                action()

        return callback

    def settled(self, action: Callable[[], Any]) -> Callable[..., None]:
        """A guarded callback that runs once for a burst of events, such as those of one zoom."""
        is_due = False

        def run() -> None:
            nonlocal is_due
            is_due = False
            self.guarded(action)()

        def callback(*_: Any) -> None:
            nonlocal is_due
            if is_due:
                return
            with suppress(RuntimeError):  # Outside a kernel there is no loop, and no burst to wait for.
                asyncio.get_running_loop().call_later(_SETTLING_SECONDS, run)
                is_due = True
                return
            run()

        return callback

    @contextmanager
    def showing_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._show_error(error)

    def _show_error(self, error: Exception | None) -> None:
        self.error = error
        self._message.say("" if error is None else "".join(traceback.format_exception_only(error)).strip())
        set_visible(self.alert, error is not None)
