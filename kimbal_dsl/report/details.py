"""What the report shows of one result: its classes, its rules and the nodes that it labelled."""

from dataclasses import replace

import numpy as np

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import counted
from kimbal_dsl.render.chart import Axis, Chart, Series
from kimbal_dsl.report.blocks import Block, Plots, Table, tables
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result
from kimbal_dsl.views import classes
from kimbal_dsl.views.held_out import HEADER, held_out
from kimbal_dsl.views.leaves import readable_rules
from kimbal_dsl.views.linked import NodeBrowser
from kimbal_dsl.views.rules import default_text, leading_rules, rules_grid, with_figures
from kimbal_dsl.views.scorecard import Card, scorecard, scorecard_blocks

_MOST_CLASSES = 15
_MOST_NODES = 20


def rule_blocks(folder: RunFolder, result: Result, most: int) -> list[Block]:
    pipeline = folder.model(result)
    if card := scorecard(pipeline):
        # As a note, the decision stays with the card in every format.
        *first, last = (block for block in scorecard_blocks(card) if isinstance(block, Grid))
        last = replace(last, note=f"{last.note} {card.decision}".strip())
        return [*tables("rules", *first, last), *_risk_plot(card)]
    rules = readable_rules(pipeline)
    if rules is None or not len(rules):
        return [f"The fit has no rules. {default_text(result)}"]
    shown = leading_rules(rules, most)
    grid, notes = rules_grid(result, rules, shown), [default_text(result)]
    if len(shown) < len(rules):
        notes.append(
            f"Shown are {counted(len(shown), 'rule')} that lead their classes, passing over any that only"
            " narrows an earlier one; `kimbal rules` lists all."
        )
    if held := held_out(folder, result, pipeline):
        grid = with_figures(grid, HEADER, map(held.cells, shown))
        notes += held.notes
    return tables("rules", replace(grid, note=" ".join(notes).strip(), spare=()))


def nodes_grid(folder: RunFolder, result: Result) -> Grid:
    """The first of the nodes that the final fit labelled."""
    nodes, labelled = NodeBrowser(folder, result), result.final.labelled if result.final else 0
    rows = tuple((*cells[:2], *cells[3:]) for cells in map(nodes.cells, range(min(labelled, _MOST_NODES))))
    title = f"{counted(labelled, 'node')} labelled by the final fit"
    note = f"These are the first {_MOST_NODES}; the run folder's nodes.csv has all." * (
        labelled > _MOST_NODES
    )
    return Grid(("id", "prediction", "probability", "why"), rows, frozenset({2}), title, note)


def class_tables(result: Result) -> list[Block]:
    blocks = tables("classes", classes.class_scores_grid(result))
    if (grid := classes.confusion_grid(result)) and len(grid.rows) <= _MOST_CLASSES:
        counts = classes.confusion_counts(result)
        blocks.append(Table("confusion", grid, counts / np.maximum(counts.sum(1, keepdims=True), 1)))
    return blocks


def _risk_plot(card: Card) -> list[Block]:
    if not card.curve or card.threshold is None:
        return []
    totals, risks = np.array(card.curve).T
    ends = np.array([0.0, 1.0])
    chart = Chart(
        f"Risk of {card.scored[0]} by total points",
        Axis.over("total points", [*totals, card.threshold]),
        Axis.over("risk", ends, percent=True),
        (Series("risk", totals, risks), Series("threshold", np.full(2, card.threshold), ends, "guide")),
    )
    return [Plots(lambda: [chart])]
