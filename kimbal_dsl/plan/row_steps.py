"""Collects an experiment's `where` and `derive` steps, and checks all that needs no data."""

from collections.abc import Sequence

from kimbal_dsl.expressions.checker import call_fault
from kimbal_dsl.expressions.tree import MAX_STEPS, RowStep, expression_of
from kimbal_dsl.language.diagnostics import DiagnosticCollector
from kimbal_dsl.language.syntax_tree import Stage


def row_steps(stages: Sequence[Stage], diagnostics: DiagnosticCollector) -> tuple[RowStep, ...]:
    """The steps in their order; none if there are too many."""
    steps = tuple(item for stage in stages for item in stage.items if isinstance(item, RowStep))
    if len(steps) > MAX_STEPS:
        reason = f"the experiment has more than {MAX_STEPS} conditions and derived columns, the limit"
        diagnostics.add(stages[0].verb, reason, "use fewer")
        return ()
    for node in (node for step in steps for node, _ in expression_of(step).walk()):
        if node.kind == "function" and (fault := call_fault(node)):
            diagnostics.add_error(None, fault)
    return steps
