"""A result's rules, or its model's own table, loaded off the screen's thread."""

from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result
from kimbal_dsl.tui.background import BackgroundWorker
from kimbal_dsl.tui.rule_source import RuleSource
from kimbal_dsl.tui.widgets.table import LineTable, RowSource

_NO_RULES = "This pipeline has no rules. Those with `mine` or `fit tree` do."


class RuleList(LineTable):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "choose", "Open")]

    class Opened(LineTable.Event):
        """Posted when `source` has changed, perhaps to None."""

    def __init__(self, folder: RunFolder, *, sortable: bool) -> None:
        super().__init__(id="rules", sortable=sortable, always_show_cursor=sortable)
        self.source: RuleSource | None = None
        self._folder, self._allows_sorting = folder, sortable
        self._key: tuple[str, ...] | None = None
        self._loader = BackgroundWorker(self, self.fail)

    def open(self, result: Result) -> None:
        """Start loading the result's model, unless it is the one shown."""
        empty_reason = _empty_reason(result)
        # Held-out figures come when the last fold has ended.
        key = (
            result.model_key,
            empty_reason,
            result.scores_key if self._allows_sorting and result.status == "done" else "",
        )
        previous, self._key = self._key, key
        if key == previous:
            return
        if previous is None or key[:2] != previous[:2]:
            self._clear(empty_reason or "Loading…")
        if empty_reason:
            self._loader.submit(_no_op, lambda _: None)
        else:
            self._loader.submit(partial(RuleSource.load, self._folder, result), self._show_source)

    def _clear(self, why: str) -> None:
        self.source, self.placeholder, self.border_subtitle = None, why, None
        self.set_title("Rules")
        self.show(RowSource(), 0)
        self.post_message(self.Opened(self))

    def _show_source(self, source: RuleSource | None) -> None:
        if source is None:
            self._clear(_NO_RULES)
        elif self.source:  # The same rules: the cursor and the order stay.
            self.source = source
            self.post_message(self.CursorMoved(self))
        else:
            self.source = source
            self.placeholder = "No rule matches." if source.browser else ""
            self.sortable = (
                self._allows_sorting and source.browser is not None and source.display.table is None
            )
            self.set_title(source.title)
            self.show(source.rows() if self._allows_sorting else source.first_rows(), 0)
            self.post_message(self.Opened(self))

    def fail(self, error: KimbalError) -> None:
        self._clear(f"✗ {error}")


def _no_op() -> None:
    """Asked for in place of a load whose answer is no longer wanted."""


def _empty_reason(result: Result) -> str:
    """Why there is nothing to show, if the record alone can tell."""
    if result.final is None:
        waiting = result.is_open
        return (
            "Rules show when the fit on all rows has ended."
            if waiting
            else "The fit on all rows did not end."
        )
    if not result.final.has_model or result.final.is_unstorable:
        return _NO_RULES
    return "No rule was found. The notes on the Progress tab say why." if result.final.rules == 0 else ""
