"""A rule table as CSV, JSON, Markdown or aligned text, a block of rules at a time."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kimbal_dsl.core.text import one_line, printable, spreadsheet_text
from kimbal_dsl.export.columns import TEXT, csv_cell, figures, joined, json_inside, lines, texts
from kimbal_dsl.render.markup import markdown_text
from kimbal_dsl.rules.table import ALWAYS, RuleTable

_BLOCK_RULES = 1 << 16
_ESCAPES: dict[str, Callable[[str], str]] = {
    "csv": lambda text: printable(text).replace('"', '""'),
    "json": json_inside,
    "md": markdown_text,
    "text": one_line,
}


def rule_lines(
    rules: RuleTable, positions: np.ndarray, form: str, extra: Mapping[str, np.ndarray]
) -> Iterator[str]:
    """The rules at `positions`. `extra` has more figures for every rule of the table, NaN where none.

    Markdown and text are for reading, and round to three decimals. Text has the conditions last.
    """
    numbers = {
        "count": rules.count,
        "support": rules.support,
        "confidence": rules.confidence,
        "lift": rules.lift,
    }
    numbers |= ({} if rules.weight is None else {"weight": rules.weight}) | dict(extra)
    header, escape = ["rule", "conditions", "class", *numbers], _ESCAPES[form]
    plain = [rules.conditions.text(at, rules.schema) for at in range(len(rules.conditions))]
    conditions = texts(map(escape, plain))
    guards = texts([*("'" * (spreadsheet_text(text) != text) for text in map(printable, plain)), ""])
    classes = texts(map(csv_cell if form == "csv" else escape, rules.schema.classes))
    widths = [max(len(title), 8) for title in header]
    widths[2] = max(len(text) for text in ("class", *rules.schema.classes))
    yield {
        "csv": ",".join(header) + "\n",
        "json": "[",
        "md": f"| {' | '.join(header)} |\n|--:|---|---|{'--:|' * len(numbers)}\n",
        "text": "  ".join(t.rjust(w) for t, w in zip(header, widths, strict=True) if t != header[1])
        + "  conditions\n",
    }[form]
    for start in range(0, len(positions), _BLOCK_RULES):
        at = positions[start : start + _BLOCK_RULES]
        block = rules.take(at)
        lists = pa.LargeListArray.from_arrays(block.starts, conditions.take(block.items))
        tests = pc.if_else(block.length == 0, ALWAYS, pc.binary_join(lists, pa.scalar(" and ", TEXT)))
        shown = (values[at].round(3) if form in ("md", "text") else values[at] for values in numbers.values())
        cells = [figures(at + 1), tests, classes.take(block.label)]
        cells += [figures(values, "null" if form == "json" else "") for values in shown]
        if form == "csv":
            first = np.where(block.length > 0, np.append(block.items, 0)[block.starts[:-1]], len(plain))
            cells[1] = joined(['"', guards.take(first), tests, '"'])
            yield lines(cells, ",")
        elif form == "json":
            cells[1:3] = (joined(['"', cell, '"']) for cell in cells[1:3])
            fields = [joined([f'"{title}": ', cell]) for title, cell in zip(header, cells, strict=True)]
            yield lines(fields, ", ", ",\n{", "}")[start == 0 :]
        elif form == "md":
            yield lines(cells, " | ", "| ", " |\n")
        else:
            padded = [pc.utf8_lpad(c, w) for c, w in zip(cells, widths, strict=True) if c is not tests]
            yield lines([*padded, tests], "  ")
    yield "\n]\n" if form == "json" else ""
