"""A rule table as CSV, JSON, Markdown or aligned text, a block of rules at a time."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kimbal_dsl.core.text import escape_formula, one_line, printable
from kimbal_dsl.export.columns import (
    concatenate,
    csv_cell,
    format_numbers,
    join_lines,
    json_escape,
    large_strings,
)
from kimbal_dsl.render.markup import escape_markdown
from kimbal_dsl.rules.table import RuleTable

# Rules formatted at once, which bounds the memory that millions take.
_BLOCK_RULES = 1 << 16
_MIN_COLUMN_WIDTH = 8
_ESCAPES: dict[str, Callable[[str], str]] = {
    "csv": lambda text: printable(text).replace('"', '""'),
    "json": json_escape,
    "md": escape_markdown,
    "text": one_line,
}


def rule_lines(
    rules: RuleTable, positions: np.ndarray, form: str, extra: Mapping[str, np.ndarray]
) -> Iterator[str]:
    """The rules at `positions`. `extra` has more numeric columns for the whole table, NaN where empty.

    Markdown and text are for reading, and round to three decimals. Text has the conditions last.
    """
    numbers = rules.statistics() | dict(extra)
    header, escape = ["rule", "conditions", "class", *numbers], _ESCAPES[form]
    item_texts = rules.item_texts()
    escaped_items = large_strings(map(escape, item_texts))
    # A spreadsheet would run a rule as a formula if its first condition looks like one.
    prefixes = ["" if escape_formula(text) == text else "'" for text in map(printable, item_texts)]
    formula_guards = large_strings([*prefixes, ""])
    classes = large_strings(map(csv_cell if form == "csv" else escape, rules.schema.classes))
    widths = [max(len(title), _MIN_COLUMN_WIDTH) for title in header]
    widths[2] = max(len(text) for text in ("class", *rules.schema.classes))
    yield {
        "csv": ",".join(header) + "\n",
        "json": "[",
        "md": f"| {' | '.join(header)} |\n|--:|---|---|{'--:|' * len(numbers)}\n",
        "text": "  ".join(t.rjust(w) for t, w in zip(header, widths, strict=True) if t != header[1])
        + "  conditions\n",
    }[form]
    for start in range(0, len(positions), _BLOCK_RULES):
        chosen = positions[start : start + _BLOCK_RULES]
        block = rules.take(chosen)
        conditions = pa.concat_arrays(block.join_conditions(escaped_items).chunks)
        cells = [format_numbers(chosen + 1), conditions, classes.take(block.label)]
        for column in numbers.values():
            values = column[chosen].round(3) if form in ("md", "text") else column[chosen]
            cells.append(format_numbers(values, "null" if form == "json" else ""))
        if form == "csv":
            first = np.where(block.length > 0, np.append(block.items, 0)[block.starts[:-1]], len(item_texts))
            cells[1] = concatenate(['"', formula_guards.take(first), conditions, '"'])
            yield join_lines(cells, ",")
        elif form == "json":
            cells[1:3] = (concatenate(['"', cell, '"']) for cell in cells[1:3])
            fields = [concatenate([f'"{title}": ', cell]) for title, cell in zip(header, cells, strict=True)]
            objects = join_lines(fields, ", ", ",\n{", "}")
            yield objects if start else objects.removeprefix(",")
        elif form == "md":
            yield join_lines(cells, " | ", "| ", " |\n")
        else:
            padded = [pc.utf8_lpad(c, w) for c, w in zip(cells, widths, strict=True) if c is not conditions]
            yield join_lines([*padded, conditions], "  ")
    yield "\n]\n" if form == "json" else ""
