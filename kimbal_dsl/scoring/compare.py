"""Whether pipelines differ by more than chance, on one data set or across several."""

from dataclasses import dataclass

import numpy as np

ALPHA = 0.05
_TIE = 1e-9


@dataclass(frozen=True)
class Standing:
    """One pipeline against the baseline. `p` is adjusted for the number of comparisons.

    Wins, ties and losses count folds on one data set, and data sets across several.
    """

    label: str
    mean: float
    rank: float
    wins: int
    ties: int
    losses: int
    p: float | None


@dataclass(frozen=True)
class Verdict:
    """`standings` are in the order written. `overall_p` is Friedman's; `critical_difference` is Nemenyi's."""

    test: str
    baseline: str
    standings: tuple[Standing, ...]
    sentence: str
    overall_p: float | None = None
    critical_difference: float | None = None


def corrected_t(differences: np.ndarray, test_over_train: float) -> float:
    """The two-sided p of Nadeau and Bengio's t-test, which allows for training sets that overlap."""
    from scipy.special import stdtr

    mean, variance = differences.mean(), differences.var(ddof=1)
    if variance < _TIE**2:
        return 1.0 if abs(mean) < _TIE else 0.0
    t = mean / np.sqrt(variance * (1 / len(differences) + test_over_train))
    return float(2 * stdtr(len(differences) - 1, -abs(t)))


def holm(p: np.ndarray, family: int) -> np.ndarray:
    """Holm's adjustment, where these are some of `family` comparisons."""
    order = np.argsort(p, kind="stable")
    adjusted = np.empty(len(p))
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * (family - np.arange(len(p)))), 1)
    return adjusted


def mean_ranks(merits: np.ndarray) -> np.ndarray:
    """Each column's mean rank over the rows: 1 is the best, and ties share."""
    ranks = np.empty(merits.shape)
    for at, row in enumerate(-merits.round(9)):
        ordered = np.sort(row)
        ranks[at] = (np.searchsorted(ordered, row, "left") + np.searchsorted(ordered, row, "right") + 1) / 2
    return ranks.mean(0)


@dataclass(frozen=True)
class Contest:
    """Pipelines' `means` on one metric. Without a `baseline`, the best is tested against the others."""

    metric: str
    higher_is_better: bool
    labels: tuple[str, ...]
    means: np.ndarray
    baseline: int | None

    def on_folds(self, scores: np.ndarray, test_over_train: float) -> Verdict:
        """`scores` has a row for each fold, and a column for each pipeline."""
        merits = self._merits(scores)
        ranks = mean_ranks(self._merits(self.means)[None])
        base = self._base(ranks)
        test = "corrected resampled t-test"
        if len(merits) < 2:
            sentence = f"One split gives no test of {self.metric}; use `cv=`, or `holdout=` with `runs=`."
            return Verdict(test, self.labels[base], self._standings(merits, ranks, base, None), sentence)
        differences = merits - merits[:, [base]]
        raw = np.array([corrected_t(column, test_over_train) for column in differences.T])
        # Folds can lean one way and the pooled figure the other, which is no ground for a claim.
        raw[np.sign(differences.mean(0)) != np.sign(ranks[base] - ranks)] = 1
        standings = self._standings(merits, ranks, base, raw)
        return Verdict(test, self.labels[base], standings, self._sentence(standings, base, ""))

    def on_data_sets(self, scores: np.ndarray) -> Verdict:
        """`scores` has a row for each data set, and a column for each pipeline."""
        from scipy import stats

        merits = self._merits(scores).round(9)
        sets, rivals = merits.shape
        ranks = mean_ranks(merits)
        base = self._base(ranks)
        spread = np.sqrt(rivals * (rivals + 1) / (6 * sets))
        all_tied = bool((merits == merits[:, :1]).all())
        if rivals == 2:
            test, overall = "Wilcoxon signed-rank test", None
            raw = np.full(2, 1.0 if all_tied else stats.wilcoxon(merits[:, 0] - merits[:, 1]).pvalue)
        else:
            test, overall = "Friedman test with Holm's correction", 1.0
            if not all_tied:
                overall = float(stats.friedmanchisquare(*merits.T).pvalue)
            raw = 2 * stats.norm.sf(np.abs(ranks - ranks[base]) / spread)
        standings = self._standings(merits, ranks, base, raw, least_p=overall or 0.0)
        critical = float(stats.studentized_range.ppf(1 - ALPHA, rivals, np.inf) / np.sqrt(2) * spread)
        sentence = self._sentence(standings, base, f" across {sets} data sets")
        return Verdict(test, self.labels[base], standings, sentence, overall, critical)

    def _merits(self, scores: np.ndarray) -> np.ndarray:
        return scores if self.higher_is_better else -scores

    def _base(self, ranks: np.ndarray) -> int:
        return int(ranks.argmin()) if self.baseline is None else self.baseline

    def _standings(
        self, merits: np.ndarray, ranks: np.ndarray, base: int, raw: np.ndarray | None, least_p: float = 0.0
    ) -> tuple[Standing, ...]:
        rivals = len(self.labels)
        others = np.arange(rivals) != base
        p = np.zeros(rivals)
        if raw is not None:
            # Picking the best after the fact has, in effect, compared every pair.
            p[others] = holm(raw[others], rivals * (rivals - 1) // 2 if self.baseline is None else rivals - 1)
        differences = merits - merits[:, [base]]
        wins, losses = (differences > _TIE).sum(0), (differences < -_TIE).sum(0)
        return tuple(
            Standing(
                label,
                float(self.means[at]),
                float(ranks[at]),
                int(wins[at]),
                int(len(merits) - wins[at] - losses[at]),
                int(losses[at]),
                max(float(p[at]), least_p) if raw is not None and others[at] else None,
            )
            for at, label in enumerate(self.labels)
        )

    def _sentence(self, standings: tuple[Standing, ...], base: int, scope: str) -> str:
        better: list[str] = []
        worse: list[str] = []
        alike: list[str] = []
        for standing in standings:
            if standing.p is not None:
                side = better if standing.rank < standings[base].rank else worse
                (side if standing.p < ALPHA and standing.rank != standings[base].rank else alike).append(
                    standing.label
                )
        baseline = _joined([self.labels[base]])
        clauses = []
        if better:
            clauses.append(f"{_joined(better)} {'is' if len(better) == 1 else 'are'} better than {baseline}")
        if worse:
            clauses.append(f"{baseline} is better than {_joined(worse)}")
        if alike:
            clauses.append(f"there is no detectable difference between {baseline} and {_joined(alike, 'or')}")
        return f"On {self.metric}{scope}, {'; '.join(clauses)}."


def _joined(labels: list[str], word: str = "and") -> str:
    names = [f"`{label}`" for label in labels[:6]] + ([f"{len(labels) - 6} more"] if labels[6:] else [])
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if names[1:] else names[0]
