"""Design effects of repeated subjects: how far their rows overstate the evidence for each column."""

import numpy as np

from kimbal_dsl.methods.scorecards.additive import Outcomes
from kimbal_dsl.methods.scorecards.evidence import ShapePrior
from kimbal_dsl.profiling.similarity import intraclass_correlation


def design_effects(
    groups: np.ndarray, outcomes: Outcomes, codes: np.ndarray, priors: list[ShapePrior]
) -> np.ndarray:
    """Moulton's factor for each column: 1 + (rows of a group - 1) × its ICC × that of the classes.

    ICC is the intraclass correlation within `groups`. A reading that varies freely counts at each visit; a
    patient's sex counts for less, and only once if the outcome never changes either.
    """
    order, sizes = np.argsort(groups, kind="stable"), np.unique(groups, return_counts=True)[1]
    if not 1 < len(sizes) < len(groups):
        return np.ones(len(codes))

    def icc(values: np.ndarray) -> float:
        return max(float(intraclass_correlation(values[:, order], sizes).icc.max()), 0.0)

    inflation = (sizes @ sizes / len(groups) - 1) * icc(outcomes.target)
    # Categories have no trend, and any scores that tell them apart will do.
    rng = np.random.default_rng(0)
    scores = (prior.trend if prior.trend.any() else rng.normal(size=len(prior.trend)) for prior in priors)
    return 1 + inflation * np.array([icc(own[None, bins]) for own, bins in zip(scores, codes, strict=True)])
