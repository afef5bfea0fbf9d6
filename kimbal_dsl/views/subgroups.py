"""The scores of the subgroups that `by=` names."""

from collections.abc import Iterator, Sequence
from typing import Any

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.methods.display import class_heading
from kimbal_dsl.store.ranking import best_result
from kimbal_dsl.store.record import Result, RunRecord
from kimbal_dsl.views.results import estimate_text, result_name

# A terminal shows the subgroups of this many results; of more, only those of the best.
_MAX_RESULTS = 4


def subgroup_grids(record: RunRecord, result: Result, subject: str = "") -> list[Grid]:
    """A table for each column of `by=`, with a row for each of its values. `subject` begins the titles."""
    grids = []
    report = record.datasets[result.dataset].report
    positive = class_heading(report.target, report.positive)
    for column in dict.fromkeys(subgroup.column for subgroup in result.subgroups):
        subgroups = [subgroup for subgroup in result.subgroups if subgroup.column == column]
        header = (column, "rows", positive, *subgroups[0].metrics)
        rows = tuple(
            (
                s.value,
                f"{s.rows:,}",
                f"{s.positives:,}",
                *(estimate_text(m, s.metrics.get(m)) for m in header[3:]),
            )
            for s in subgroups
        )
        title = f"{f'{subject}: scores' if subject else 'Scores'} by `{column}`; mean [95% interval]"
        grids.append(Grid(header, rows, frozenset(range(1, len(header))), title))
    return grids


def subgroup_summary(record: RunRecord, results: Sequence[Result]) -> Iterator[Grid | str]:
    """The subgroups of an experiment's results or, if those are many, of the best on the first data set."""
    scored = [result for result in results if result.subgroups]
    shown = scored
    if len(scored) > _MAX_RESULTS:
        shown = [best_result([result for result in scored if result.data == scored[0].data])]
    for result in shown:
        yield from subgroup_grids(record, result, result_name(record, result) if record.results[1:] else "")
    if len(shown) < len(scored):
        yield "The run folder's subgroups.csv has the subgroups of every pipeline."


def subgroups_json(result: Result) -> dict[str, Any]:
    """The key `by` of a result that has subgroups: a mean and interval by column, value and metric."""
    by: dict[str, Any] = {}
    for subgroup in result.subgroups:
        by.setdefault(subgroup.column, {})[subgroup.value] = {
            name: {"mean": estimate.mean, "low": estimate.low, "high": estimate.high}
            for name, estimate in subgroup.metrics.items()
        }
    return {"by": by} if by else {}
