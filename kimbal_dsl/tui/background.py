"""A background worker, to keep slow work off the UI thread."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from textual.message_pump import MessagePump

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.tui.job import as_user_error

T = TypeVar("T")


class BackgroundWorker:
    """A background worker that runs one task at a time and keeps only the latest pending one.

    So typing fast queues nothing up. Its thread is a daemon: Textual's own workers would make quitting wait.
    """

    def __init__(
        self, owner: MessagePump, on_error: Callable[[KimbalError], object], *, deliver_stale: bool = False
    ) -> None:
        """With `deliver_stale`, superseded results are delivered too: a live run can outpace the worker."""
        self._owner = owner
        self._on_error = on_error
        self._deliver_stale = deliver_stale
        self._pending: tuple[Callable[[], Any], Callable[[Any], object]] | None = None
        self._busy = False

    def submit(self, task: Callable[[], T], on_result: Callable[[T], object]) -> None:
        """Run `task` on a thread, then pass its result to `on_result` on the UI thread, unless superseded."""
        self._pending = (task, on_result)
        if not self._busy:
            self._start()

    def _start(self) -> None:
        pending, self._pending = self._pending, None
        self._busy = True
        threading.Thread(target=self._run, args=pending or (), name="kimbal background", daemon=True).start()

    def _run(self, task: Callable[[], T], on_result: Callable[[T], object]) -> None:
        try:
            result, error = task(), None
        except Exception as raised:
            result, error = None, raised
        with suppress(RuntimeError):  # The dashboard has closed.
            self._owner.call_later(self._deliver, on_result, result, error)

    def _deliver(self, on_result: Callable[[Any], object], result: Any, error: Exception | None) -> None:
        """On the UI thread: start any pending task, then hand over this one's result or error."""
        self._busy = False
        if self._pending:
            self._start()
            if not self._deliver_stale:
                return
        try:
            if error:
                raise error
            on_result(result)
        except Exception as raised:
            self._on_error(as_user_error(raised, "showing this"))
