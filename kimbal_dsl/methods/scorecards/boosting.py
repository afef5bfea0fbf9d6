"""Fully corrective boosting of rules: a few rules whose weighted sum fits the rows' class probabilities.

Features and coefficients begin with the intercept, so rule `i` is feature `i + 1`.
"""

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.methods.scorecards.objective import LogisticObjective
from kimbal_dsl.methods.scorecards.rule_search import RuleSearcher


def boost_rules(
    searcher: RuleSearcher, objective: LogisticObjective, max_rules: int, n_real: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """The rules, and the coefficients as outputs × (the intercept, then each rule).

    Rules are added one by one, and then each in turn may be swapped for a better one. Every change refits
    all the coefficients. The first `n_real` rows are the table's, and no two rules match the same of those.
    """
    all_features = np.ones((max_rules + 1, len(objective.sample_weight)))
    coef = np.zeros((len(objective.target), 1))
    rules: list[np.ndarray] = []

    def try_candidates(index: int, start: np.ndarray, incumbent: np.ndarray | None, loss: float) -> float:
        """Make the best candidate feature `index` if it beats `loss`, and give the loss that stands."""
        nonlocal coef
        raise_if_cancelled()
        features = all_features[: start.shape[1]]
        best_mask = features[index].copy()
        for rule in searcher.candidates(objective, start @ features, incumbent):
            features[index] = searcher.match(rule)
            if not np.array_equal(features[index], best_mask):
                signs = searcher.signs([*rules[: index - 1], rule, *rules[index:]])
                new_coef = objective.newton_steps(features, start, 2, signs)
                if (new_loss := objective.loss(features, new_coef)) < loss:
                    coef, loss, best_mask = new_coef, new_loss, features[index].copy()
                    rules[index - 1 : index] = [rule]
        features[index] = best_mask
        return loss

    loss = objective.loss(all_features[:1], coef)
    for index in range(1, max_rules + 1):
        loss = try_candidates(index, np.column_stack([coef, np.zeros(len(coef))]), None, loss)
        if len(rules) < index:
            break
    features = all_features[: len(rules) + 1]
    for index in range(1, len(features)):
        # The swap starts from the model without this rule, whose mean effect goes into the intercept.
        others = np.arange(len(features)) != index
        start = coef * others
        start[:, 0] += coef[:, index] * (objective.sample_weight @ features[index])
        signs = searcher.signs(rules)[:, others]
        start[:, others] = objective.newton_steps(features[others], start[:, others], 1, signs)
        loss = try_candidates(index, start, rules[index - 1], loss)
    rules = [searcher.drop_redundant_tests(rule) for rule in rules]
    signs = searcher.signs(rules)
    coef = objective.newton_steps(features, coef, 3, signs)
    return _merge_duplicates(rules, coef, signs, features, objective, n_real)


def _merge_duplicates(
    rules: list[np.ndarray],
    coef: np.ndarray,
    signs: np.ndarray,
    features: np.ndarray,
    objective: LogisticObjective,
    n_real: int,
) -> tuple[list[np.ndarray], np.ndarray]:
    """Of rules that match the same real rows, the shortest stays and takes the coefficients of all.

    The penalty is lower for a coefficient that is spread over copies, so the search does find them.
    """
    by_coverage: dict[bytes, list[int]] = {}
    for index in range(1, len(features)):
        by_coverage.setdefault(np.packbits(features[index, :n_real] > 0).tobytes(), []).append(index)
    if len(by_coverage) == len(rules):
        return rules, coef

    def shortest_then_strongest(index: int) -> tuple[int, float]:
        return int(np.count_nonzero(rules[index - 1][:, 0] >= 0)), -abs(coef[:, index]).sum()

    groups = list(by_coverage.values())
    kept = [min(group, key=shortest_then_strongest) for group in groups]
    merged = np.column_stack([coef[:, group].sum(1) for group in ([0], *groups)])
    differ = any((features[group] != features[group[0]]).any() for group in groups)  # On synthetic samples.
    if differ or signs.any():
        merged = objective.newton_steps(features[[0, *kept]], merged, 3, signs[:, [0, *kept]])
    return [rules[index - 1] for index in kept], merged
