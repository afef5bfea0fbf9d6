"""What the best readable model gives up to the best unreadable one."""

from collections.abc import Sequence

from kimbal_dsl.evaluation.metrics import DESCRIPTIVE_METRICS, METRICS
from kimbal_dsl.evaluation.paired_difference import difference_margin
from kimbal_dsl.store.ranking import best_results, mean_score, metric_names
from kimbal_dsl.store.record import Result


def readability_sentence(results: Sequence[Result]) -> str:
    """One sentence on results that share their folds, by the first metric; empty unless both kinds ran."""
    metric = next(iter(metric_names(results)), "")
    if not metric or metric in DESCRIPTIVE_METRICS or METRICS[metric].ideal is not None:
        return ""
    leaders = [
        best_results(
            [r for r in results if r.status == "done" and r.final and r.final.is_readable is kind], metric
        )
        for kind in (True, False)
    ]
    if not all(leaders):
        return ""
    readable, opaque = (best[0] for best in leaders)
    if not any(result.guessing and result.guessing.beats for result in (readable, opaque)):
        return ""
    own, other = (METRICS[metric].utility(mean_score(r, metric) or 0) for r in (readable, opaque))
    gap, rival = abs(other - own), f"the best unreadable one, `{opaque.label}`"
    deviations = [result.block_deviations.get(metric, ()) for result in (readable, opaque)]
    if len(deviations[0]) == len(deviations[1]) > 1 and readable.eval_options:
        margin = difference_margin(deviations[0], deviations[1], readable.eval_options.cv)
        size = f"{gap:.3f} [{gap - margin:.3f}, {gap + margin:.3f}]"
        doubt = "more than chance" if gap > margin else "which may be chance"
    else:
        size, doubt = f"{gap:.3f}", "on too few rows to test"
    claim = (
        f"gives up {size} in {metric} to {rival}" if other > own else f"leads {rival}, by {size} in {metric}"
    )
    if not gap:
        return f"The best readable model, `{readable.label}`, ties on {metric} with {rival}."
    return f"The best readable model, `{readable.label}`, {claim}, {doubt}."
