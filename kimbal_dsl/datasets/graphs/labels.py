"""Checks on a graph's labels: which column holds them, and which values stand for no label."""

from kimbal_dsl.core.errors import KimbalError, format_names
from kimbal_dsl.parsing.spelling import parse_plain_number
from kimbal_dsl.profiling.report import DataReport
from kimbal_dsl.profiling.sentinels import missing_argument
from kimbal_dsl.profiling.target import is_target_name

_UNLABELLED_WORDS = frozenset(
    ("unknown", "unk", "unlabelled", "unlabeled", "unclassified", "missing", "n/a", "null", "-")
)


def target_notes(report: DataReport, metadata: dict[str, str]) -> list[str]:
    """A note if another column than the default target looks like labels: named so, and with gaps."""
    with_gaps = (column.name for column in report.columns if column.missing and column.name not in metadata)
    others = list(filter(is_target_name, with_gaps))
    if not others or is_target_name(report.target):
        return []
    advice = f"If you meant {format_names(others)}, set `target=`."
    return [f"The target is the last column, `{report.target}`. {advice}"]


def check_unlabelled_class(report: DataReport) -> list[str]:
    """A note on a class such as `unknown` or -1 beside two others; an error if most nodes have it."""
    negatives = [name for name in report.classes if (parse_plain_number(name) or 0) < 0]
    suspects = [name for name in report.classes if name.lower() in _UNLABELLED_WORDS]
    if len(negatives) == 1:  # Several are a scale.
        suspects += negatives
    if not suspects or len(report.classes) - len(suspects) < 2:
        return []
    n_suspect, n_labelled = sum(report.classes[name] for name in suspects), sum(report.classes.values())
    finding = f"`{report.target}` is {format_names(suspects)} in {n_suspect:,} of {n_labelled:,} nodes"
    argument = missing_argument([report.target], suspects)
    if 2 * n_suspect <= n_labelled:
        return [f"{finding}, which is learnt as a class. If it means no label, add `{argument}`."]
    raise KimbalError(
        f"{finding}, which could be a class or mean no label",
        f"add `{argument}` to predict those nodes; if it is a class, name the column in `categorical=`",
    )
