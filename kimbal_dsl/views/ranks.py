"""The critical-difference diagram of a comparison across data sets."""

from kimbal_dsl.evaluation.significance import ALPHA
from kimbal_dsl.render.chart import RankDiagram
from kimbal_dsl.store.record import ComparisonRecord


def rank_diagram(compared: ComparisonRecord) -> RankDiagram | None:
    """None for one data set, and for two pipelines, which the signed-rank test judges."""
    verdict = compared.verdict
    critical = verdict.critical_difference
    if critical is None or len(verdict.standings) < 3:
        return None
    ranking = sorted(verdict.standings, key=lambda entry: entry.rank)
    ranks = tuple(entry.rank for entry in ranking)
    caption = (
        f"Mean ranks over {len(compared.data)} data sets; 1 is best. A bar joins pipelines that Nemenyi's"
        " test, which compares every pair, cannot tell apart at the 5% level."
    )
    threshold = critical
    if (verdict.overall_p or 0) >= ALPHA:
        threshold = len(ranks)
        caption += f" Friedman's test finds no difference at all (p = {verdict.overall_p:.2f})."
    groups: list[tuple[int, int]] = []
    for first, rank in enumerate(ranks):
        last = sum(other - rank < threshold for other in ranks) - 1
        if last > first and (not groups or last > groups[-1][1]):
            groups.append((first, last))
    title = f"Critical difference on {compared.metric}"
    if compared.setting:
        title += f", {compared.setting}"
    return RankDiagram(title, tuple(item.label for item in ranking), ranks, critical, tuple(groups), caption)
