"""A fitted pipeline as one SELECT that adds a `prediction` column to a table."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.export.sql_cells import ROW, Cell
from kimbal_dsl.export.sql_text import chained, name, number, string
from kimbal_dsl.io.raw import missing_words
from kimbal_dsl.methods.association.first import FirstRule
from kimbal_dsl.methods.association.weighted import WeightedVote
from kimbal_dsl.methods.pipeline import Constant, FittedPipeline
from kimbal_dsl.methods.preprocessing.feature_selection import Selection
from kimbal_dsl.methods.scorecards.scorecard import Scorecard
from kimbal_dsl.methods.trees.model import TreeModel
from kimbal_dsl.methods.trees.nodes import LEAF, Trees
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, EQUAL, MISSING, NOT_EQUAL
from kimbal_dsl.rules.table import RuleTable

_MOST_RULES = 100_000
_UNSUITED = "only rule models and `fit tree` can be written as SQL, and not after `reduce pca`"
_INSTEAD = "use `--to model` with `kimbal predict`"


def to_sql(pipeline: FittedPipeline, table: str = "data") -> str:
    """Every column of `table`, then `prediction`; a two-class scorecard also gives `points` and `risk`."""
    cells, model = _cells(pipeline), pipeline.model
    classes = [string(text) for text in pipeline.schema.classes]
    taken = {text.casefold() for text in (pipeline.schema.target, *(c.name for c in pipeline.schema.columns))}

    def fresh(wanted: str) -> str:
        return fresh(f"kimbal_{wanted}") if wanted in taken else wanted

    source = f"{'.'.join(map(name, table.split('.')))} AS {ROW}"
    if isinstance(model, Scorecard) and model.binary:
        positive, points = pipeline.schema.positive, fresh("points")
        total = _total(_tests(model.rules, cells), model.points[:, positive])
        odds = model.base + (0 if pipeline.reweighting is None else np.log(pipeline.reweighting + 1e-300))
        exponent = f"{number(odds[1 - positive] - odds[positive])} - {number(model.scale)} * {points}"
        return (
            f"SELECT *,\n  1 / (1 + EXP({exponent})) AS {fresh('risk')},\n"
            f"  CASE WHEN {points} >= {model.threshold} THEN {classes[positive]} "
            f"ELSE {classes[1 - positive]} END AS {fresh('prediction')}\n"
            f"FROM (SELECT {ROW}.*,\n    {total} AS {points}\n  FROM {source}) AS scored;\n"
        )
    if isinstance(model, Scorecard):
        tests = _tests(model.rules, cells)
        totals = [
            f"{start} + {_total(tests, p)}" for start, p in zip(model.head_start, model.points.T, strict=True)
        ]
        decision = _highest(totals, classes)
    elif isinstance(model, WeightedVote):
        tests = _tests(model.rules, cells)
        totals = [_total(tests, model.points * (model.rules.label == at)) for at in range(len(classes))]
        # The default stands first with no points, so that it wins only where no rule matched.
        decision = _highest(["0", *totals], [classes[model.default], *classes])
    elif isinstance(model, FirstRule):
        labels = [classes[label] for label in model.rules.label.tolist()]
        decision = _first(list(zip(_tests(model.rules, cells), labels, strict=True)), classes[model.default])
    elif isinstance(model, TreeModel):
        decision = _tree(model.trees, cells, classes)
    elif isinstance(model, Constant):
        decision = classes[model.label]
    else:
        raise KimbalError(_UNSUITED, _INSTEAD)
    return f"SELECT {ROW}.*,\n  {decision} AS {fresh('prediction')}\nFROM {source};\n"


def _cells(pipeline: FittedPipeline) -> list[Cell]:
    names = Counter(column.name.lower() for column in pipeline.schema.columns)
    if twice := next((text for text, times in names.items() if times > 1), None):
        raise KimbalError(
            f"SQL ignores case, and two columns are named `{twice}`", "rename one and run again"
        )
    cells = [Cell(column, missing_words(pipeline.schema.missing)) for column in pipeline.schema.columns]
    for transform in pipeline.transforms:
        if not isinstance(transform, Selection):
            raise KimbalError(_UNSUITED, _INSTEAD)
        cells = [cells[at] for at in transform.kept]
    return cells


def _tests(rules: RuleTable, cells: Sequence[Cell]) -> list[str]:
    if len(rules) > _MOST_RULES:
        raise KimbalError(
            f"the model has {len(rules):,} rules, and SQL is written for up to {_MOST_RULES:,}",
            "add `prune coverage`, raise `minsup`, or use `mine boost`",
        )
    c = rules.conditions
    texts = {
        at: cells[c.column[at]].test(c.operator[at], c.value[at], c.upper[at])
        for at in np.unique(rules.items).tolist()
    }
    return [
        chained([texts[at] for at in rules.items_of(i).tolist()], "\n      AND ") or "1 = 1"
        for i in range(len(rules))
    ]


def _total(tests: Sequence[str], points: np.ndarray) -> str:
    """DuckDB adds in the type of the literals, so where 32 bits may overflow they are cast."""
    form = "CAST({} AS BIGINT)" if abs(points).sum() >= 2**30 else "{}"
    terms = [
        f"CASE WHEN {tests[at]} THEN {form.format(points[at])} ELSE 0 END"
        for at in np.flatnonzero(points).tolist()
    ]
    return chained(terms, "\n    + ") or "0"


def _highest(totals: Sequence[str], labels: Sequence[str]) -> str:
    """The label of the greatest total, the first on a tie."""
    named = ",\n    ".join(f"{total} AS s{at}" for at, total in enumerate(totals))
    # A class that no later one beats, where each earlier one was beaten, is the first of the greatest.
    wins = [
        (chained([f"s.s{at} >= s.s{later}" for later in range(at + 1, len(labels))], " AND "), label)
        for at, label in enumerate(labels[:-1])
    ]
    return f"(SELECT {_first(wins, labels[-1])}\n  FROM (SELECT\n    {named}) AS s)"


def _first(branches: Sequence[tuple[str, str]], otherwise: str) -> str:
    lines = "".join(f"\n    WHEN {test} THEN {outcome}" for test, outcome in branches)
    return f"CASE{lines}\n    ELSE {otherwise} END" if branches else otherwise


def _tree(trees: Trees, cells: Sequence[Cell], classes: Sequence[str]) -> str:
    """The larger side of each node carries on the same CASE, so that even a deep tree nests little."""
    size = np.ones(len(trees.column), np.int64)
    for inner in np.flatnonzero(trees.column != LEAF)[::-1].tolist():
        size[inner] += size[trees.child[inner]] + size[trees.child[inner] + 1]

    def written(node: int) -> str:
        branches = []
        while trees.column[node] != LEAF:
            cell, child = cells[trees.column[node]], int(trees.child[node])
            side = int(size[child + 1] < size[child])
            if np.isnan(trees.value[node]):
                test = cell.test(MISSING) if side else cell.is_filled()
            else:
                operators = (AT_MOST, ABOVE) if cell.column.categories is None else (EQUAL, NOT_EQUAL)
                test = cell.test(operators[side], trees.value[node])
                test = f"({test}) OR {cell.test(MISSING)}" if trees.missing[node] == side else test
            branches.append((test, written(child + side)))
            node = child + 1 - side
        return _first(branches, classes[trees.counts[node].argmax()])

    return written(int(trees.roots[0]))
