"""A result's rules in a table."""

from functools import partial

from kimbal_dsl.runs.folder import RunFolder
from kimbal_dsl.runs.record import Result
from kimbal_dsl.tui.background import Errand
from kimbal_dsl.tui.widgets.table import LineTable, Rows
from kimbal_dsl.views.rules import RULE_HEADER, rule_cells, rules_title


class RuleList(LineTable):
    def __init__(self, folder: RunFolder, *, sortable: bool = True) -> None:
        super().__init__(id="rules", sortable=sortable)
        self._folder, self._key = folder, ""
        self._errand = Errand(self, print)

    def open(self, result: Result) -> None:
        def loaded(rules):  # type: ignore[no-untyped-def]
            self.title(rules_title(result, rules))
            self.show(
                Rows(
                    RULE_HEADER, len(rules), partial(rule_cells, rules), frozenset({0, 3, 4, 5, 6}), 1, (3, 4)
                )
            )

        if result.model_key != self._key:
            self._key = result.model_key
            self._errand.ask(lambda: self._folder.model(result).model.rule_table(), loaded)
