"""Slow work off the screen's thread."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from textual.message_pump import MessagePump

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.tui.job import explained

T = TypeVar("T")


class Errand:
    """One piece of work at a time, of which only the latest counts: typing fast queues nothing up.

    Textual's own thread workers would make quitting wait for them.
    """

    def __init__(
        self, owner: MessagePump, failed: Callable[[KimbalError], object], *, outdated: bool = False
    ) -> None:
        """With `outdated`, such answers count too: a live run can ask faster than they come."""
        self._owner, self._failed, self._outdated = owner, failed, outdated
        self._next: tuple[Callable[[], Any], Callable[[Any], object]] | None = None
        self._busy = False

    def ask(self, work: Callable[[], T], then: Callable[[T], object]) -> None:
        """`then` gets the answer on the screen's thread, unless something else was asked meanwhile."""
        self._next = (work, then)
        if not self._busy:
            self._start()

    def _start(self) -> None:
        asked, self._next, self._busy = self._next, None, True
        threading.Thread(target=self._do, args=asked or (), name="kimbal errand", daemon=True).start()

    def _do(self, work: Callable[[], T], then: Callable[[T], object]) -> None:
        try:
            answer, error = work(), None
        except Exception as raised:
            answer, error = None, raised
        with suppress(RuntimeError):  # The dashboard has closed.
            self._owner.call_later(self._deliver, then, answer, error)

    def _deliver(self, then: Callable[[Any], object], answer: Any, error: Exception | None) -> None:
        self._busy = False
        if self._next:
            self._start()
            if not self._outdated:
                return
        try:
            if error:
                raise error
            then(answer)
        except Exception as raised:
            self._failed(explained(raised, "showing this"))
