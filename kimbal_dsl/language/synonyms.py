"""What other tools and fields call our metrics."""

import re

from kimbal_dsl.core.errors import suggest
from kimbal_dsl.evaluation.metrics import METRICS

_OTHER_NAMES = {
    "recall": "sensitivity sens tpr truepositiverate hitrate detectionrate",
    "specificity": "spec tnr truenegativerate selectivity",
    "precision": "ppv positivepredictivevalue",
    "auc": "rocauc auroc aucroc roc cstatistic cindex concordance",
    "prauc": "averageprecision ap auprc aupr aucpr prc",
    "f1": "f fmeasure f1measure fscore dice",
    "gmean": "gm geometricmean",
    "mcc": "matthews matthewscorrcoef matthewscorrelation phi",
    "balanced_accuracy": "bacc balacc bac uar macrorecall recallmacro",
    "accuracy": "acc",
    "brier": "brierscoreloss negbrier",
}
_OURS = {other: ours for ours, others in _OTHER_NAMES.items() for other in (ours, *others.split())}


def metric_called(word: str) -> str | None:
    """Our name for it, whatever the case, the punctuation and scikit-learn's `_score`."""
    plain = re.sub(r"[\W_]", "", word.casefold())
    return _OURS.get(plain) or _OURS.get(plain.removesuffix("score"))


def suggest_metric(word: str) -> str:
    ours = metric_called(word)
    return f"did you mean `{ours}`?" if ours else suggest(word, METRICS)
