"""The commented spec that `kimbal new` writes."""

from dataclasses import asdict, replace
from textwrap import wrap

from kimbal_dsl.core.errors import format_names
from kimbal_dsl.core.text import one_line, pluralize
from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.evaluation.options import EvaluationOptions
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.language.syntax_tree import Word
from kimbal_dsl.plan.grouping import build_splitter, repeating_identifier
from kimbal_dsl.profiling.report import Structure
from kimbal_dsl.profiling.target import TargetGuess
from kimbal_dsl.views.linking_columns import linking_advice, linking_columns
from kimbal_dsl.views.outcomes import outcome_advice

_MAX_CLASSES = 10
# With so many rows in each class, one fifth of them gives a recall to within about two points.
_ROWS_FOR_HOLDOUT = 10_000
_PIPELINES = """\
# A scorecard: a few bins for each column, whose points add up to a risk.
let scorecard = mine scorecard

# A baseline: logistic regression on the rows as they are.
let baseline = fit logistic

# Thin the common class by K-means, then mine class association rules.
let kmeans_car = resample kmeans | mine car

# Make new rare rows inside clusters, filter the noise, then bag trees.
let ksi_bagging = resample ksi | fit bagging

# The ceiling: gradient boosting. Nobody can read it, but it shows what a readable model gives up.
let ceiling = fit gbm
"""
_RARE_GRAPH_PIPELINES = """\
# Describe each node by its neighbours and their known labels, then learn a scorecard that one can read.
let scorecard = aggregate neighbours | mine scorecard

# Boosted trees on the same columns: the ceiling for the scorecard. Both can score a new graph.
let trees = aggregate neighbours | fit gbm

# Those trees, weighed together with methods that spread labels along the links.
let pool = fit pool
"""
_LIKE_THRESHOLDS = (
    "`decide balanced` gives all the same kind of cut-off, so that none wins by its cut-off alone."
)


def starter_spec(
    source: Word, options: DataOptions, dataset: Dataset, guess: TargetGuess | None = None
) -> str:
    """A commented spec for the data, with leaky columns dropped."""
    report = dataset.report
    leaks = {name: reason for name, reason in dataset.leaky_columns.items() if name not in options.keep}
    classes = ", ".join(
        f"`{name}` ({count:,})" for name, count in list(report.classes.items())[:_MAX_CLASSES]
    )
    if (more := len(report.classes) - _MAX_CLASSES) > 0:
        classes += f" and {more:,} more"
    comments = [f"Predicts `{report.target}` from {pluralize(report.rows, 'row')}: {classes}."]
    if guess and guess.note not in report.notes:
        comments.append(f"The target is a guess, as {guess.reason}: check `target=`.")
        if others := guess.candidates[1:]:
            comments.append(f"Other columns that hold classes: {format_names(others)}.")
    comments += filter(None, [outcome_advice(report), *report.notes])
    dropped = tuple(leaks) if len(leaks) < len(dataset.table.schema.columns) else ()
    verb = "Dropped" if dropped else "Kept, for lack of others,"
    comments += [
        f"{verb} `{name}`, which may give the target away: {reason}." for name, reason in leaks.items()
    ]
    if dropped:
        comments.append("If such a column is known before the outcome is, take it out of `drop=`.")
    options = replace(options, target=report.target, positive=report.positive, drop=(*options.drop, *dropped))
    data = f"data {source}({_arguments_text(options)})"
    if not report.graph:
        comments += [linking_advice(columns)] if (columns := linking_columns(dataset)) else []
        experiment = _table_experiment(data, dataset)
    elif report.graph["is_rare"]:
        experiment = _rare_graph_experiment(data, dataset)
    else:
        experiment = _graph_experiment(data, report.graph["best"], len(report.classes))
    return f"{''.join(map(_comment, comments))}\n{experiment}"


def _table_experiment(data: str, dataset: Dataset) -> str:
    """Five pipelines and their comparison, with folds and runs that suit the table's size."""
    report, found = dataset.report, dataset.report.structure or Structure()
    # Written out, `group=` would hold even where it leaves no fold to score.
    group = build_splitter(EvaluationOptions(), dataset, tuned=False)[0].evaluation.group
    group = group if found.group else repeating_identifier(dataset)
    folds = max(2, min(10 if report.rows <= 10_000 else 5, *report.classes.values()))
    runs = 3 if report.rows <= 2000 else 1
    is_plentiful = min(report.classes.values()) >= _ROWS_FOR_HOLDOUT and not group and not found.time
    splits = "holdout=20%" if is_plentiful else f"cv={folds} runs={runs}"
    advice = "If several rows are one person's, add `group=` and their column to `eval`."
    if group:
        advice = f"`{group}` repeats, so `group=` keeps the rows that share it in one fold."
    grouped = f" group={Word.of(group)}" if group else ""
    if found.time:
        advice += (
            f" Rows close in `{found.time}` are alike, so folds follow it; `time=none` gives random ones."
        )
    elif dates := [column.name for column in report.columns if column.kind == "date"]:
        advice += f" To test only on later rows, add `time={Word.of(dates[0])}`"
        advice += " in its place." if group else "."
    return (
        f"{_PIPELINES}\n{_comment('Each is scored on rows that it has not seen. ' + advice)}"
        f"{_comment(_LIKE_THRESHOLDS)}{data}\n"
        "| try scorecard, baseline, kmeans_car, ksi_bagging, ceiling\n| decide balanced\n"
        f"| eval gmean, auc, recall, precision {splits}{grouped}\n| compare baseline=baseline\n"
    )


def _rare_graph_experiment(data: str, dataset: Dataset) -> str:
    """The pipelines that find a rare class in a graph, against the nodes' content alone if they have any."""
    report = dataset.report
    baseline = "# A baseline: a vote of each node's neighbours.\nlet baseline = fit wvrn\n"
    if any(column.used for column in report.columns) or (dataset.links and dataset.links.vocabulary):
        baseline = "# A baseline: boosted trees that do not see the links.\nlet baseline = fit gbm\n"
    folds = max(2, min(5, *report.classes.values()))
    return (
        f"{_RARE_GRAPH_PIPELINES}\n{baseline}\n"
        "# Each is scored on nodes whose labels it has not seen. For a fixed number of cases to look into,\n"
        "# write `decide top(5%)`. Each also labels the nodes that have no class.\n"
        f"{data}\n| links direct\n| try scorecard, trees, pool, baseline\n| decide balanced\n"
        f"| eval prauc, auc, recall, precision cv={folds}\n| compare baseline=baseline\n"
    )


def _graph_experiment(data: str, links: str, n_classes: int) -> str:
    """Four node classifiers and their comparison, on this kind of link."""
    # Among many classes with few labels, one is often never found, which makes every G-mean 0.
    metric = "gmean" if n_classes == 2 else "balanced_accuracy"
    return (
        "# Content alone, links alone, and two ways of joining them, each given a fifth of the labels.\n"
        "# To label the nodes that have no class, keep one method and delete the last two lines.\n"
        f"{_comment(_LIKE_THRESHOLDS)}{data}\n"
        f"| links {links}\n| fit nb, wvrn, cotrain, pool\n| decide balanced\n"
        f"| eval {metric}, auc labelled=20% runs=10\n| compare\n"
    )


def _arguments_text(options: DataOptions) -> str:
    """The options that are set, as the arguments of `data`."""
    values = {name: value for name, value in asdict(options).items() if value not in (None, ())}
    return ", ".join(f"{name}={_value_text(value)}" for name, value in values.items())


def _value_text(value: object) -> str:
    """An option's value as a spec writes it."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(_value_text, value))}]"
    return str(Word.of(" ".join(value.splitlines()))) if isinstance(value, str) else str(value).lower()


def _comment(text: str) -> str:
    """Text wrapped into comment lines."""
    return "".join(f"# {line}\n" for line in wrap(one_line(text), 100))
