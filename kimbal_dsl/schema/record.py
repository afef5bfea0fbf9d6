"""Fills the record of how a column was written."""

import re
from dataclasses import replace

import pyarrow as pa

from kimbal_dsl.io.raw import Style
from kimbal_dsl.parsing.distinct import Distinct
from kimbal_dsl.parsing.ordinal import sort_bands
from kimbal_dsl.parsing.precision import count_decimals, restore_decimals
from kimbal_dsl.parsing.spelling import CLOCK, PLAIN_NUMBER, measure_in
from kimbal_dsl.schema.fields import DATE, Field, recode
from kimbal_dsl.table import ColumnFormat, Notation, Storage


def with_format(field: Field, column: pa.ChunkedArray, missing: frozenset[str], style: Style) -> Field:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    storage: Storage = "text"
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        storage = "number"
    elif pa.types.is_boolean(kind):
        storage = "boolean"
    elif pa.types.is_duration(kind):
        storage = "duration"
    elif pa.types.is_temporal(kind):
        storage = "timestamp"
    format = ColumnFormat(storage, tuple(sorted(missing - {""})), spellings=field.merged)
    if field.categories is not None:
        order = sort_bands(field.categories)
        if pa.types.is_dictionary(column.type) and column.type.ordered:
            order = [text for text in dict.fromkeys(Distinct.of(column).texts) if text in field.categories]
        if order:
            cells = recode(field.cells, [order.index(text) for text in field.categories])
            field = replace(field, cells=cells, categories=tuple(order), ordered=True)
        return replace(field, format=format)
    texts = [text for text in Distinct.of(column).texts if text not in missing] if storage == "text" else []
    words = (field.stray.text,) if field.stray else ()
    if field.kind == DATE:
        format = replace(format, date_order=field.order or style.dates, stray_words=words)
        if storage == "number" or (texts and texts[0].isdigit()):
            is_digits = any(len(text) > 6 and text.isdigit() for text in Distinct.of(column).sample)
            format = replace(format, date_form="digits" if is_digits else "serial")
        elif texts:
            is_iso = all(re.match(r"\d{4}-\d\d-\d\d", text) for text in texts)
            format = replace(format, date_form="iso" if is_iso else "text")
        return replace(field, format=format)
    notations: dict[Notation, str] = {}
    for text in texts:
        if not PLAIN_NUMBER.fullmatch(text) and (measure := measure_in(text)):
            found: dict[Notation, object] = {
                "thousands": re.search(r"\d[. ']\d{3}" if style.mark == "," else r"\d[, ']\d{3}", text),
                "decimal_comma": "," in text and (style.mark == "," or measure.point is None),
                "currency": re.search("[$€£¥]", text),
                "accounting": re.search(r"[(]|-$", text),
                "limit": measure.is_bound,
                "percent": measure.unit == "%",
                "clock": measure.unit == CLOCK,
                "unit": measure.unit not in ("", "%", CLOCK),
            }
            found["other"] = not any(found.values())
            notations = {name: text for name, used in found.items() if used} | notations
    format = replace(format, notations=tuple(notations.items()), stray_words=words)
    decimal = "," if "decimal_comma" in notations else style.mark if notations else None
    format = replace(format, decimal=decimal, decimals=count_decimals(field.cells))
    return replace(field, cells=restore_decimals(field.cells, format.decimals), format=format)
