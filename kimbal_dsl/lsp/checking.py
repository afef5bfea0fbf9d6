"""Checks documents on a thread of its own, so that typing never waits for a data file."""

from collections.abc import Callable, Sequence
from queue import SimpleQueue
from threading import Thread

from kimbal_dsl.language.cards.reader import card_diagnostics
from kimbal_dsl.language.completion import CompletionScope
from kimbal_dsl.language.diagnostics import Diagnostic
from kimbal_dsl.lsp.document import Document
from kimbal_dsl.views.spec_checker import SpecChecker


class BackgroundChecker:
    """Of a document's waiting versions, only the last is checked. `report` is called on the thread."""

    def __init__(self, report: Callable[[Document, Sequence[Diagnostic], CompletionScope], None]) -> None:
        self._report = report
        self._requests = SimpleQueue[tuple[str, Document | None]]()
        self._checkers: dict[str, SpecChecker] = {}
        # A daemon, so that the server can exit in the middle of a long read.
        Thread(target=self._work, daemon=True).start()

    def submit(self, document: Document) -> None:
        self._requests.put((document.uri, document))

    def forget(self, uri: str) -> None:
        """Free the data that was read for a document."""
        self._requests.put((uri, None))

    def _work(self) -> None:
        waiting: dict[str, Document | None] = {}
        while True:
            while not (waiting and self._requests.empty()):
                waiting.update([self._requests.get()])
            uri = next(iter(waiting))
            if document := waiting.pop(uri):
                self._report(document, *self._check(document))
            else:
                self._checkers.pop(uri, None)

    def _check(self, document: Document) -> tuple[Sequence[Diagnostic], CompletionScope]:
        try:
            if document.is_card:
                return card_diagnostics(document.source), CompletionScope()
            result = self._checkers.setdefault(document.uri, SpecChecker()).check(document.source)
            return result.faults, result.names
        except (Exception, SystemExit) as error:  # One text must not end the checks of all later ones.
            cause = f"the check failed unexpectedly ({type(error).__name__}: {error})"
            return [Diagnostic(None, cause, "please report it, with this text")], CompletionScope()
