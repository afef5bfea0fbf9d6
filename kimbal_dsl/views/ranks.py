"""The critical-difference diagram of a comparison across data sets."""

from dataclasses import dataclass

from kimbal_dsl.evaluation.significance import ALPHA
from kimbal_dsl.store.record import Compared


@dataclass(frozen=True)
class RankDiagram:
    """Pipelines by mean rank, best first. Each of `groups` is the first and last of a run that is alike."""

    title: str
    labels: tuple[str, ...]
    ranks: tuple[float, ...]
    critical_difference: float
    groups: tuple[tuple[int, int], ...]
    caption: str


def rank_diagram(compared: Compared) -> RankDiagram | None:
    """None for one data set, and for two pipelines, which the signed-rank test judges."""
    verdict = compared.verdict
    critical = verdict.critical_difference
    if critical is None or len(verdict.standings) < 3:
        return None
    standings = sorted(verdict.standings, key=lambda standing: standing.rank)
    ranks = tuple(standing.rank for standing in standings)
    caption = (
        f"Mean ranks over {len(compared.data)} data sets; 1 is best. A bar joins pipelines that Nemenyi's"
        " test, which compares every pair, cannot tell apart at the 5% level."
    )
    reach = critical
    if (verdict.overall_p or 0) >= ALPHA:
        reach = len(ranks)
        caption += f" Friedman's test finds no difference at all (p = {verdict.overall_p:.2f})."
    groups: list[tuple[int, int]] = []
    for first, rank in enumerate(ranks):
        last = sum(other - rank < reach for other in ranks) - 1
        if last > first and (not groups or last > groups[-1][1]):
            groups.append((first, last))
    title = f"Critical difference on {compared.metric}" + f", {compared.setting}" * bool(compared.setting)
    return RankDiagram(title, tuple(s.label for s in standings), ranks, critical, tuple(groups), caption)
