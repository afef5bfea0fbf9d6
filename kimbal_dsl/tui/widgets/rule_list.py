"""A result's rules in a table, loaded off the screen's thread."""

from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.store.folder import RunFolder, is_tree
from kimbal_dsl.store.record import Result
from kimbal_dsl.tui.background import Errand
from kimbal_dsl.tui.rule_source import RuleSource
from kimbal_dsl.tui.widgets.table import LineTable, Rows


class RuleList(LineTable):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "choose", "Open")]

    class Opened(LineTable.Event):
        """`source` is another, or None."""

    def __init__(self, folder: RunFolder, *, sortable: bool) -> None:
        super().__init__(id="rules", sortable=sortable, picks=sortable)
        self.source: RuleSource | None = None
        self._folder, self._may_sort = folder, sortable
        self._key: tuple[str, ...] | None = None
        self._loading = Errand(self, self.fail)

    def open(self, result: Result) -> None:
        absence = _absence(result)
        # Held-out figures come when the last fold has ended.
        key = (
            result.model_key,
            absence,
            result.scores_key if self._may_sort and result.status == "done" else "",
        )
        before, self._key = self._key, key
        if key == before:
            return
        if before is None or key[:2] != before[:2]:
            self._clear(absence or "Loading…")
        self._loading.ask(
            _nothing if absence else partial(RuleSource.load, self._folder, result), self._loaded
        )

    def _clear(self, why: str) -> None:
        self.source, self.empty, self.border_subtitle = None, why, None
        self.title("Rules")
        self.show(Rows(), 0)
        self.post_message(self.Opened(self))

    def _loaded(self, source: RuleSource | None) -> None:
        if source and self.source:  # The same rules: the cursor and the order stay.
            self.source = source
            self.post_message(self.Moved(self))
        elif source:
            self.source, self.empty = source, "No rule matches."
            self.sortable = self._may_sort and source.card is None
            self.title(source.title)
            self.show(source.rows(), 0)
            self.post_message(self.Opened(self))

    def fail(self, error: KimbalError) -> None:
        self._clear(f"✗ {error}")


def _nothing() -> None:
    """Asked for in place of a load whose answer is no longer wanted."""


def _absence(result: Result) -> str:
    """Why there are no rules to show, if so."""
    if result.final is None:
        waiting = result.status in ("waiting", "running")
        return (
            "Rules show when the fit on all rows has ended."
            if waiting
            else "The fit on all rows did not end."
        )
    if is_tree(result):
        return ""
    if result.final.rules is None:
        return "This pipeline has no rules. Those with `mine` or `fit tree` do."
    return "" if result.final.rules else "No rule was found. The notes on the Progress tab say why."
