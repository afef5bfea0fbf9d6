"""Infers whether text holds numbers, and a numeric column's record: its unit, notations and precision."""

import re
from collections import Counter

import numpy as np

from kimbal_dsl.core.errors import format_names
from kimbal_dsl.io.raw import CellDialect
from kimbal_dsl.parsing import codes
from kimbal_dsl.parsing.cells import Cells
from kimbal_dsl.parsing.numerals import CURRENCY
from kimbal_dsl.parsing.plain_numbers import PlainNumbers
from kimbal_dsl.parsing.precision import count_decimals
from kimbal_dsl.parsing.spelling import (
    BOOLEAN_WORDS,
    CLOCK,
    LARGEST_EXACT,
    PLAIN_NUMBER,
    DecimalMark,
    Measure,
    is_missing_marker,
)
from kimbal_dsl.schema.inference import Inference, base_format, stray_words
from kimbal_dsl.table import Column, Notation

# More distinct numbers than this are measurements, even with some words among them.
_MANY_VALUES = 20
# Among fewer distinct numbers than this, a limit such as `4+` is taken for a category.
_MIN_VALUES_BESIDE_LIMITS = 10
# Fewer distinct numbers than this do not show a unit, or that a lone word is a typing slip.
_MIN_VALUES = 5
# The share of its cells that may be any other text while a column is still numeric.
_MAX_WORD_SHARE = 0.1
_ORDINARY_SIGNS = re.compile(r"[-+\d.,' ()%<>=$€£¥₫₹₩₽₺₱₦฿]*", re.ASCII)


def infer_typed_numbers(name: str, cells: Cells) -> Inference:
    """A column whose Arrow type is numeric."""
    return Inference(_numeric_column(name, cells, cells.mask_missing_numbers(cells.typed_values)))


def infer_plain_numbers(name: str, cells: Cells, plain: PlainNumbers, style: CellDialect) -> Inference:
    """A text column that holds only plain numbers and missing words."""
    notations: dict[Notation, str] = {}
    if plain.mark == ",":
        from pyarrow import compute

        [example, *_] = cells.array.filter(compute.match_substring(cells.array, ","))[:1].to_pylist()
        notations["decimal_comma"] = example.strip()
    values = cells.mask_missing_numbers(plain.values, plain.mark)
    mark = style.mark if style.mark_given else plain.mark
    return Inference(_numeric_column(name, cells, values, mark, notations))


def _numeric_column(
    name: str,
    cells: Cells,
    values: np.ndarray,
    mark: DecimalMark | None = None,
    notations: dict[Notation, str] | None = None,
    words: tuple[str, ...] = (),
    unit: str = "",
) -> Column:
    decimals = count_decimals(values)
    is_natural = decimals == 0 and bool(np.fmin.reduce(values) >= 0)
    is_flag = is_natural and not unit and bool(np.fmax.reduce(values) <= 1)
    format = base_format(
        cells,
        decimal=mark,
        notations=tuple((notations or {}).items()),
        stray_words=tuple(word for word in words if not (is_flag and word.lower() in BOOLEAN_WORDS)),
        decimals=decimals,
        is_flag=is_flag,
        is_count=is_natural and not is_flag,
    )
    return Column(name, unit=unit, format=format)


class NumberProfile:
    """The evidence that a text column holds numbers. Masks are over its distinct values.

    `unit` is the one that the column shares, if any. `is_number` leaves out limits and forms such as `4k`
    where there are too few other numbers, and `words` are the other texts, but for such as `n/a`.
    """

    def __init__(self, cells: Cells) -> None:
        self.cells, self.numerals, self.counts = cells, cells.numerals, cells.distinct.counts
        self.unit = "%" if self.numerals.is_percent.any() else self._shared_unit()
        self.is_number = self.numerals.is_number(self.unit)
        if np.count_nonzero(self.is_number & ~self.numerals.is_limit) < _MIN_VALUES_BESIDE_LIMITS:
            self.is_number &= ~self.numerals.is_limit
        if np.count_nonzero(self.is_number) < _MIN_VALUES:
            self.is_number &= ~self.numerals.is_multiplied(self.unit)
        self.is_word = ~self.is_number & ~cells.is_missing
        texts = cells.distinct.texts_at(np.flatnonzero(self.is_word))
        self.words = [text for text in texts if not is_missing_marker(text)]
        self.n_numbers = int(np.count_nonzero(self.is_number))
        self.n_rows = int(self.counts[~cells.is_missing].sum())
        self.word_share = float(self.counts[self.is_word].sum() / max(self.n_rows, 1))

    def _commonest_unit(self) -> str:
        numerals, rows = self.numerals, Counter[str]()
        counts = np.bincount(numerals.shape_index, self.counts * ~self.cells.is_missing, len(numerals.shapes))
        for measure, count in zip(numerals.measures, counts.tolist(), strict=True):
            if measure.unit and measure.multiplier == 1 and count:
                rows[measure.unit] += count
        return max(sorted(rows), key=rows.__getitem__, default="")

    def _shared_unit(self) -> str:
        """The commonest unit, if many values have it and any without it are of their size."""
        if not (unit := self._commonest_unit()):
            return ""
        is_bare = self.numerals.is_number("")
        has_unit = self.numerals.is_number(unit) & ~is_bare
        may_be_codes = unit == CLOCK or (len(unit) == 1 and is_bare.any())  # As `1:20` and `2a` are.
        is_rare = self.counts[has_unit].sum() < _MAX_WORD_SHARE * self.counts.sum()
        if is_rare or np.count_nonzero(has_unit) < (_MANY_VALUES if may_be_codes else _MIN_VALUES):
            return ""
        sizes = self.numerals.values(unit, None)
        fits = (
            not is_bare.any() or sizes[has_unit].min() <= np.median(sizes[is_bare]) <= sizes[has_unit].max()
        )
        return unit if fits else ""

    def are_measurements(self) -> bool:
        """Whether these are numbers, as against categories such as 1, 2, 3 and `4+`."""
        if not self.n_numbers or not self.words:
            return bool(self.n_numbers)
        is_long = self.n_numbers >= _MIN_VALUES or self.n_rows > _MANY_VALUES
        has_one_slip = self.counts[self.is_word].sum() == 1 and is_long
        return bool(has_one_slip or self.n_numbers > _MANY_VALUES) and self.is_readable()

    def is_readable(self) -> bool:
        """Whether the cells that are not numbers are rare, or are a word or two that stand for a gap."""
        return are_stray(self.words, self.word_share) if self.n_numbers else not self.words

    def judge_codes(self, name: str, typed: bool) -> tuple[bool, tuple[str, ...]]:
        """Whether the digits are codes, and a note unless that is plain. See `RawTable` for `typed`."""
        numerals, distinct = self.numerals, self.cells.distinct
        is_digits = numerals.where(lambda shape, _: shape.isascii() and shape.isdigit())
        is_padded = numerals.where(lambda shape, _: re.fullmatch(r"0\d+(\.\d*)?", shape))
        are_whole = np.array_equal(is_digits, self.is_number)
        if are_whole and (numerals.point[is_digits] >= LARGEST_EXACT).any():
            return True, ()
        if example := self._number_like_code():
            return True, (_code_note(name, example, True, typed),)
        kept_as_text = typed and are_whole and not self.words
        by_name = codes.named_as_codes(name)
        example = distinct.example(is_padded if is_padded.any() else ~self.cells.is_missing)
        if by_name and (kept_as_text or is_padded.any() or re.search(r"\d", "".join(self.words))):
            return True, (_code_note(name, example, True, typed, by_name=True),)
        if kept_as_text and not is_padded.any() and self.n_numbers <= _MANY_VALUES:
            return not any(distinct.texts_at(np.flatnonzero(~is_digits))), ()  # A `?` explains the text.
        if not are_whole or not (kept_as_text or is_padded.any()):
            return False, ()
        are_codes = codes.look_like_codes(
            numerals.point[is_digits], self.counts[is_digits], is_padded[is_digits]
        )
        if by_name is False:
            return False, (_code_note(name, example, False, typed, by_name=True),) if are_codes else ()
        needs_note = are_codes or is_padded.any()
        return are_codes, (_code_note(name, example, are_codes, typed),) if needs_note else ()

    def _number_like_code(self) -> str | None:
        distinct = self.cells.distinct
        if self.words or not all(
            re.fullmatch(r"[\d.eE]*", text) or text in self.cells.missing for text in distinct.sample
        ):
            return None
        return codes.find_number_like_code(distinct.texts_at(np.flatnonzero(self.is_number)))

    def unreadable_notes(self, name: str) -> tuple[str, ...]:
        """A note on a column that has many numbers, but too much other text to be read as numbers."""
        n_with_digits = np.count_nonzero(self.numerals.where(lambda _, measure: measure[:2] != (None, None)))
        if n_with_digits <= _MANY_VALUES or self.word_share > 0.75:
            return ()
        examples = format_names(word[:20] for word in self.words[:3])
        return (
            f"`{name}` is not read as numbers, since {self.word_share:.0%} of it is text such as {examples}. "
            "If it holds numbers, write them in one form, or let `numeric=` read such text as missing.",
        )

    def infer(self, name: str, style: CellDialect, forced: bool = False) -> Inference:
        """The column as numbers. If that is `forced`, its commonest unit counts however rare it is."""
        cells, numerals, distinct = self.cells, self.numerals, self.cells.distinct
        unit = self.unit or (self._commonest_unit() if forced else "")
        is_number = numerals.is_number(unit)
        mark = self._decimal_mark(is_number, style)
        values = cells.mask_missing_numbers(numerals.values(unit, mark), mark)
        shapes, first_values = np.unique(numerals.shape_index[is_number], return_index=True)
        examples: dict[Notation, int] = {}
        for shape, position in zip(shapes, np.flatnonzero(is_number)[first_values], strict=True):
            for notation in _notations(numerals.shapes[shape], numerals.measures[shape], mark):
                examples.setdefault(notation, position)
        notations = dict(zip(examples, distinct.texts_at(np.array([*examples.values()])), strict=True))
        words = stray_words(distinct, ~is_number & ~cells.is_missing)
        column = _numeric_column(name, cells, values, mark, notations, words, unit)
        if unit == "%" and (is_bare := ~numerals.is_percent & (np.abs(values) > 1)).any():
            cause = (
                f"`{name}` mixes percentages such as `{notations['percent'][:40]}` "
                f"with plain numbers such as `{distinct.example(is_bare)}`"
            )
            return Inference(column, error=(cause, "write the % sign in all of its cells, or in none"))
        if len(unit) == 1 and unit != "%":  # It may be a magnitude, as in `1.2M`.
            return Inference(
                column, (f"In `{name}`, the letter in `{notations['unit']}` is read as a unit.",)
            )
        return Inference(column)

    def _decimal_mark(self, is_number: np.ndarray, style: CellDialect) -> DecimalMark | None:
        """The user's mark, else the one that more values need, else the file's if any value has a mark."""
        point, comma = self.numerals.point[is_number], self.numerals.comma[is_number]
        lead = np.count_nonzero(np.isnan(comma)) - np.count_nonzero(np.isnan(point))
        if lead and not style.mark_given:
            return "." if lead > 0 else ","
        return style.mark if style.mark_given or (point != comma).any() else None


def are_stray(words: list[str], share: float) -> bool:
    """Whether these words, which fill this share of a numeric column, are slips or stand for gaps."""
    stand_for_gaps = len({word.casefold() for word in words}) <= 2 and not re.search(r"\d", "".join(words))
    return stand_for_gaps or share <= _MAX_WORD_SHARE


def _code_note(name: str, example: str, are_codes: bool, typed: bool, by_name: bool = False) -> str:
    start = (
        f"`{name}` has values such as `{example}`, which are read as {'codes' if are_codes else 'numbers'}"
    )
    start += " because of its name." if by_name else "."
    if are_codes:
        return f"{start} If they are numbers, name it in `numeric=`."
    other_fix = ", or give it the dtype `category`" if typed else ""
    return f"{start} If they are codes, name it in `categorical=`{other_fix}."


def _notations(text: str, measure: Measure, mark: DecimalMark | None) -> list[Notation]:
    """The ways in which a number's text differs from what a plain cast reads."""
    has_comma_mark = measure.point is None or (mark == "," and measure.comma is not None)
    if PLAIN_NUMBER.fullmatch(text) and not (has_comma_mark and "." in text):
        return []
    if measure.unit == CLOCK:
        return ["clock"]
    has_unit = measure.unit not in ("", "%")
    number = text[: text.lower().rfind(measure.unit)] if has_unit else text
    number = CURRENCY.sub("$", number).rstrip()
    used: dict[Notation, object] = {
        "thousands": re.search(r"\d[.'\s]\d{3}" if has_comma_mark else r"\d[,'\s]\d\d", number),
        "decimal_comma": has_comma_mark and "," in number,
        "currency": "$" in number,
        "accounting": re.search(r"\(|\d-|^[$ ]*-[$ ]*$", number),
        "limit": measure.is_bound,
        "percent": measure.unit == "%",
        "unit": has_unit and measure.multiplier == 1,
        "other": measure.multiplier > 1 or not _ORDINARY_SIGNS.fullmatch(number),
    }
    return [notation for notation, is_used in used.items() if is_used] or ["other"]
