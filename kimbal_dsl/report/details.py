"""What the report shows of one result: its classes, its model and the nodes that it labelled."""

from dataclasses import replace

import numpy as np

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.methods.display import RiskCurve, risk_text
from kimbal_dsl.render.chart import Axis, Chart, Series
from kimbal_dsl.report.blocks import Block, PlotsBlock, TableBlock, table_blocks
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result
from kimbal_dsl.views import classes
from kimbal_dsl.views.graphs import NodeBrowser
from kimbal_dsl.views.held_out import HELD_OUT_HEADER
from kimbal_dsl.views.model import ModelView
from kimbal_dsl.views.rules import append_columns

# A larger confusion matrix does not fit a page.
_MAX_CLASSES = 15
_MAX_NODES = 20


def model_blocks(view: ModelView, max_rows: int) -> list[Block]:
    """The model's own table or its leading rules, then its details and any risk curve."""
    main: Grid | str | None = view.table_head(max_rows, "kimbal rules")
    if main is None and view.rules is not None:
        main = _leading_rules_block(view, view.rules, max_rows)
    blocks = table_blocks("rules", *_attach_sentences([main, *view.display.details]))
    if curve := view.display.curve:
        blocks += table_blocks("rules", _risk_lookup_grid(curve))
        blocks.append(PlotsBlock(lambda: [_risk_chart(curve)]))
    if view.display.form and view.pipeline.decision is None:
        blocks.append(view.display.form)
    return blocks


def _leading_rules_block(view: ModelView, rules: RuleTable, max_rules: int) -> Grid | str:
    if not len(rules):
        return view.display.empty or f"The fit has no rules. {view.display.unmatched}"
    shown = view.first_rules(max_rules)
    grid = view.first_rules_grid(shown)
    notes = [grid.note]
    if len(shown) < len(rules) and view.decided:
        notes.append("`kimbal rules` lists all.")
    elif len(shown) < len(rules):
        notes.append(
            f"Shown are {pluralize(len(shown), 'rule')} that lead their classes, passing over any that only"
            " narrows an earlier one; `kimbal rules` lists all."
        )
    if held_out := view.held_out:
        grid = append_columns(grid, HELD_OUT_HEADER, map(held_out.cells, shown))
        notes += held_out.notes
    return replace(grid, note=" ".join(notes).strip())


def _attach_sentences(blocks: list[Grid | str | None]) -> list[Grid | str]:
    """Each sentence joins the note of the table before it, as Markdown and LaTeX keep only tables."""
    attached: list[Grid | str] = []
    for block in filter(None, blocks):
        if isinstance(block, str) and attached and isinstance(last := attached[-1], Grid):
            attached[-1] = replace(last, note=f"{last.note} {block}".strip())
        else:
            attached.append(block)
    return attached


def nodes_grid(folder: RunFolder, result: Result) -> Grid:
    """The first of the nodes that the final fit labelled."""
    nodes, labelled = NodeBrowser(folder, result), result.final.labelled if result.final else 0
    rows = tuple((*cells[:2], *cells[3:]) for cells in map(nodes.cells, range(min(labelled, _MAX_NODES))))
    title = f"{pluralize(labelled, 'node')} labelled by the final fit"
    note = ""
    if labelled > _MAX_NODES:
        note = f"These are the first {_MAX_NODES}; the run folder's nodes.csv has all."
    return Grid(("id", "prediction", "probability", "why"), rows, frozenset({2}), title, note)


def class_tables(result: Result) -> list[Block]:
    """Each class's scores, and the confusion matrix."""
    blocks = table_blocks("classes", classes.class_scores_grid(result))
    if (grid := classes.confusion_grid(result)) and len(grid.rows) <= _MAX_CLASSES:
        counts = classes.confusion_counts(result)
        blocks.append(TableBlock("confusion", grid, counts / np.maximum(counts.sum(1, keepdims=True), 1)))
    return blocks


def _risk_lookup_grid(curve: RiskCurve) -> Grid | None:
    """The risk at every total, ten to a row; None for a curve that skips totals."""
    if (np.diff(curve.scores) != 1).any():
        return None
    texts = dict(zip(map(int, curve.scores), map(risk_text, curve.risks.tolist()), strict=True))
    tens, units = range(min(texts) // 10 * 10, max(texts) + 1, 10), range(10)
    rows = tuple((str(ten), *(texts.get(ten + unit, "") for unit in units)) for ten in tens)
    header = ("total", *(f"+{unit}" for unit in units))
    note = "A cell's total is that of its row plus that of its column."
    return Grid(header, rows, frozenset(range(len(header))), curve.title, note)


def _risk_chart(curve: RiskCurve) -> Chart:
    ends = np.array([0.0, 1.0])
    threshold = Series("threshold", np.full(2, curve.threshold), ends, "guide")
    return Chart(
        curve.title,
        Axis.from_values(curve.score_name, [*curve.scores, curve.threshold]),
        Axis.from_values("risk", ends, percent=True),
        (Series("risk", curve.scores, curve.risks), threshold),
    )
