"""Applies a spec's `where` and `derive` to the source that it trains on."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from kimbal_dsl.core.errors import KimbalError, did_you_mean, format_names, suggest
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.core.thread_pool import parallel_map
from kimbal_dsl.expressions.operators import TRUE, UNKNOWN
from kimbal_dsl.expressions.tree import (
    Derivation,
    Expression,
    ExpressionError,
    RowStep,
    derived_names,
    expression_of,
    quote_name,
)
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.raw import RawTable, match_columns
from kimbal_dsl.profiling.report import ColumnReport, Role
from kimbal_dsl.schema.derived import Preparation, infer_derived
from kimbal_dsl.schema.fields import Field
from kimbal_dsl.schema.hints import Hints

_MAX_SHOWN_LENGTH = 100


@dataclass(frozen=True)
class Prepared:
    """The steps' results on all of a source's rows.

    `inputs` are the columns that they read, `values` the derived columns' cells, and `conditions` each
    `where` as written, with its result.
    """

    preparation: Preparation = field(default_factory=Preparation)
    inputs: dict[str, Field] = field(default_factory=dict)
    values: dict[str, np.ndarray] = field(default_factory=dict)
    conditions: tuple[tuple[Expression, np.ndarray], ...] = ()

    def derived_field(self, name: str, hints: Hints) -> Field:
        return infer_derived(name, self.preparation.program.derived[name], self.values[name], hints)

    def passes(self) -> np.ndarray:
        """The mask of the rows for which every condition holds."""
        return reduce(np.minimum, (truth for _, truth in self.conditions)) == TRUE

    def require_classes_left(self, labels: Field) -> None:
        """Refuse the first `where` after which the rows have fewer than two classes."""
        if len(classes := labels.categories or ()) < 2:
            return
        is_left = ~np.isnan(labels.cells)
        for condition, truth in self.conditions:
            is_left &= truth == TRUE
            left = labels.cells[is_left]
            if not left.size:
                gaps = np.count_nonzero(truth == UNKNOWN)
                fix = (
                    f"loosen it; a missing cell fails it, in {pluralize(int(gaps), 'row')}"
                    if gaps
                    else "loosen it"
                )
                if absent := self.preparation.program.vocabulary.notes:
                    fix = f"check the spelling. {absent[0].removesuffix('.')}"
                raise ExpressionError("this `where` leaves no rows with a class", fix, condition.span)
            if left.min() == left.max():
                raise ExpressionError(
                    f"this `where` leaves only one class of `{labels.name}`, `{classes[int(left[0])]}`",
                    "loosen it, so that rows of another class remain",
                    condition.span,
                )

    def notes(self, unit: str = "row") -> list[str]:
        """Quoted text that no cell holds, and how many rows each `where` keeps."""
        notes, is_left = list(dict.fromkeys(self.preparation.program.vocabulary.notes)), np.True_
        for condition, truth in self.conditions:
            before = np.count_nonzero(is_left) if is_left.ndim else len(truth)
            gaps, is_left = np.count_nonzero(is_left & (truth == UNKNOWN)), is_left & (truth == TRUE)
            text = str(condition)
            shown = text[:_MAX_SHOWN_LENGTH] + "…" * (len(text) > _MAX_SHOWN_LENGTH)
            of_gaps = f"; a missing cell fails it in {gaps:,}" if gaps else ""
            kept = f"{np.count_nonzero(is_left):,} of {pluralize(int(before), unit)}"
            notes.append(f"`where {shown}` keeps {kept}{of_gaps}.")
        return notes

    def leaking_columns(self, target: str) -> dict[str, Role]:
        """The columns from which the target is derived, and those derived from them or from the target."""
        sources = self.preparation.sources_of(target)
        tainted = {name for name in self.values if self.preparation.sources_of(name) & {target, *sources}}
        return dict.fromkeys(tainted, Role.FROM_TARGET) | dict.fromkeys(sources, Role.TARGET_SOURCE)

    def require_no_target_input(self, target: str, used: Iterable[str]) -> None:
        """Refuse a feature that is derived from the target, which new rows do not have."""
        if name := next((name for name in used if target in self.preparation.sources_of(name)), None):
            raise KimbalError(
                f"`{name}` is derived from the target, `{target}`, so no model can use it",
                "take it out of `use=` and `keep=`",
            )

    def idle_notes(self, columns: Sequence[ColumnReport]) -> list[str]:
        """A note on the derived columns that `use=` leaves out, and that no other expression reads."""
        read = {name for step in self.preparation.steps for name in expression_of(step).column_names()}
        idle = [c.name for c in columns if c.role is Role.NOT_IN_USE and c.name in self.values.keys() - read]
        return [f"Derived, but left out as not named in `use=`: {format_names(idle)}."] if idle else []

    def formula(self, name: str) -> str:
        """A derived column's expression; empty for any other."""
        derivations = (step for step in self.preparation.steps if isinstance(step, Derivation))
        return next((str(step.expression) for step in derivations if step.name == name), "")


def prepare(steps: Sequence[RowStep], raw: RawTable, read: Callable[[str], Field]) -> Prepared:
    """Check and run the steps. `read` infers one of `raw`'s columns, and leaves it there."""
    if not steps:
        return Prepared()
    spellings = _resolve_names(steps, raw)
    names = [name for name in dict.fromkeys(spellings.values()) if name in raw.columns]
    fields = dict(zip(names, parallel_map(read, names, raw.rows), strict=True))
    inputs = tuple(field.column for field in fields.values())
    # Faults are found in the steps as written, which know their places in the spec.
    written = Preparation(tuple(_respelled(step, spellings, keep_spans=True) for step in steps), inputs)
    values, truths = written.run(fields, raw.columns, raw.rows)
    conditions = [step for step in steps if isinstance(step, Expression)]
    preparation = Preparation(tuple(_respelled(step, spellings, keep_spans=False) for step in steps), inputs)
    return Prepared(preparation, fields, values, tuple(zip(conditions, truths, strict=True)))


def column_names_with_derived(raw: RawTable, options: DataOptions) -> list[str]:
    """The names that the options of `data` may give."""
    return list(dict.fromkeys([*raw.columns, *derived_names(options.prepare)]))


def _respelled(step: RowStep, spellings: dict[str, str], keep_spans: bool) -> RowStep:
    expression = expression_of(step).respelled(spellings, keep_spans)
    if isinstance(step, Derivation):
        return Derivation(step.name, expression, step.span if keep_spans else None)
    return expression


def _resolve_names(steps: Sequence[RowStep], raw: RawTable) -> dict[str, str]:
    """The column that each name in the steps stands for, or an ExpressionError with every unknown one."""
    known, spellings, faults = dict.fromkeys(raw.columns), dict[str, str](), list[ExpressionError]()
    for step in steps:
        expression = expression_of(step)
        for name in expression.column_names():
            spellings |= match_columns([name], known, raw.title)
        unknown = {n.text: n for n, _ in expression.walk() if n.kind == "column" and n.text not in spellings}
        faults += [_unknown_column(node, step, known, steps, raw.title) for node in unknown.values()]
        if isinstance(step, Derivation):
            if taken := match_columns([step.name], known, raw.title).get(step.name):
                fix = "give the new one another name; `drop=` on `data` leaves the old one out"
                faults.append(ExpressionError(f"there is a column `{taken}` already", fix, step.span))
            known[step.name] = None
    if faults:
        faults[0].others = faults[1:]
        raise faults[0]
    return spellings


def _unknown_column(
    node: Expression, step: RowStep, known: Collection[str], steps: Sequence[RowStep], title: str
) -> ExpressionError:
    name = node.text
    if name in derived_names(steps):
        return ExpressionError(f"`{name}` is not derived yet here", "derive it in an earlier step", node.span)
    packed = str(expression_of(step)).replace(" ", "")
    if awkward := [other for other in known if "-" in other and name in other and other in packed]:
        fix = f"put an awkward name in backticks: {quote_name(awkward[0])}"
    else:
        fix = did_you_mean(name, known) or f'if it is text, write "{name}"; else {suggest(name, known)}'
    return ExpressionError(f"{title} has no column `{name}`", fix, node.span)
