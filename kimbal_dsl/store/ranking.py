"""Ranking of results by their mean scores."""

from collections.abc import Sequence
from dataclasses import dataclass

from kimbal_dsl.evaluation.accumulator import Estimate
from kimbal_dsl.evaluation.metrics import METRICS
from kimbal_dsl.evaluation.selection_bias import MAX_BLOCKS, bias_corrected
from kimbal_dsl.store.record import Result


def mean_score(result: Result, metric: str) -> float | None:
    """The result's mean score on a metric, or None if it has none."""
    return result.metrics[metric].mean if metric in result.metrics else None


def metric_names(results: Sequence[Result]) -> list[str]:
    """The names of the results' metrics, in order of first appearance."""
    return list(dict.fromkeys(name for result in results for name in result.metrics))


def _scored_results(results: Sequence[Result], metric: str) -> list[Result]:
    """Those with a mean on the metric. Unfinished ones count only if none is finished."""
    scored = [result for result in results if mean_score(result, metric) is not None]
    return [result for result in scored if result.status == "done"] or scored


def best_results(results: Sequence[Result], metric: str) -> list[Result]:
    """The results that tie for the best mean."""
    scored = _scored_results(results, metric)
    utilities = [round(METRICS[metric].utility(mean_score(result, metric) or 0), 12) for result in scored]
    best = max(utilities, default=0)
    return [result for result, utility in zip(scored, utilities, strict=True) if utility == best]


def best_result(results: Sequence[Result]) -> Result:
    """The best result on the first metric; of equals, the first."""
    return [*best_results(results, next(iter(metric_names(results)), "")), *results][0]


@dataclass(frozen=True)
class Selection:
    """The best `result` on `metric` among several. `corrected` is its estimate with the choosing allowed for.

    That is None where the results lack block scores: unfinished ones, and those of earlier releases.
    """

    result: Result
    metric: str
    among: int
    corrected: Estimate | None


def select_best(results: Sequence[Result]) -> Selection | None:
    """`best_result`, with its bias-corrected estimate; None unless two or more have a score to choose by."""
    metric = next(iter(metric_names(results)), "")
    rivals = _scored_results(results, metric)
    if len(rivals) < 2:
        return None
    best, corrected = best_results(rivals, metric)[0], None
    usable = [result for result in rivals if 1 < len(result.block_deviations.get(metric, ())) <= MAX_BLOCKS]
    if best in usable:
        corrected = bias_corrected(
            METRICS[metric],
            [result.metrics[metric] for result in usable],
            [result.block_deviations[metric] for result in usable],
            usable.index(best),
        )
    return Selection(best, metric, len(rivals), corrected)
