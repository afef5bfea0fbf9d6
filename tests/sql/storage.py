"""Random features, and the ways in which files, frames and databases store the same values."""

import csv
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

TEXT = pa.string()
MISSING_WORDS = ("", "?", "NA", "NULL", "\\N", "NaN", "#N/A")
# Outside every feature's range, and exact in float32.
MISSING_CODE = -9_999_999
# Whole numbers stored as text are categories if there are 20 or fewer.
TRAINING_LEVELS = 40
NOMINAL_LEVELS = (
    ("north", "south", "east", "None"),
    ("it's", 'say "hi"', "a\\b", "50%_off", "');drop table data;--"),
    ("Hue", "Huế", "Đà Nẵng", "Vinh"),
    ("N", "S", "E", "W"),
)


def pick(rng, options):
    options = list(options)
    return options[rng.integers(len(options))]


@dataclass(frozen=True)
class Form:
    """A way to store a feature: `write` gives the cell for a value.

    - `is_plain`: a database holds such cells in a native type, or as text that a plain cast reads.
    - `is_exportable`: SQL can be exported, in every dialect, for a model that was trained on it.
    - `variants`: other ways to write a value, which a few of the cells take.
    - `mark`: the decimal mark that its file must use, if that matters.
    - `trains`: training on it gives the same model as on the first form of its feature.
    - `unit`: new rows may be refused if theirs is not that of training.
    - `date_order`: likewise, where both have one.
    """

    write: object
    type: pa.DataType = TEXT
    is_plain: bool = True
    is_exportable: bool = True
    variants: tuple = ()
    mark: str | None = None
    trains: bool = True
    unit: str = ""
    date_order: str | None = None


@dataclass(frozen=True)
class Feature:
    """A column's possible values, and its forms by name. The first form is the clean one.

    `grid` holds the values of new rows, and `levels` those of training. `positions` holds the number that a
    model's thresholds are compared with for each value of `grid`, unless the feature is nominal.
    """

    kind: str
    levels: tuple
    grid: tuple
    forms: dict
    positions: tuple | None = None

    @property
    def clean_form(self):
        return next(iter(self.forms))


def _text_number(write, mark=".", **traits):
    return Form(write, is_plain=False, mark=mark, **traits)


def _numeric_feature(rng, kind, grid, forms, position=float):
    """Training takes every value or every other one, so that midpoints fall both off and on the grid."""
    levels = grid[2 :: pick(rng, (1, 2, 2))][:TRAINING_LEVELS]
    return Feature(kind, tuple(levels), tuple(grid), forms, tuple(map(position, grid)))


def _decimal_grid(start, step, decimals):
    return [Decimal(start + step * index).scaleb(-decimals) for index in range(2 * TRAINING_LEVELS + 4)]


def _native_numbers(decimals):
    return {
        "float64": Form(float, pa.float64(), mark="."),
        "float32": Form(float, pa.float32(), mark="."),
        "decimal": Form(Decimal, pa.decimal128(14, decimals), mark="."),
    }


def measurement(rng):
    # Not three decimals, since `1,234` can then be read in two ways.
    decimals, step = pick(rng, (0, 1, 1, 2, 2, 4)), pick(rng, (1, 1, 7, 1237))
    grid = _decimal_grid(step * pick(rng, (1, -41, 301)), step, decimals)
    low, high = grid[4], grid[TRAINING_LEVELS - 1]
    swap_marks = str.maketrans(",.", ".,")
    forms = {
        **_native_numbers(decimals),
        "text": Form("{:f}".format, mark="."),
        "padded": Form(" {:f} ".format, mark="."),
        "exponent": Form("{:.6e}".format, mark="."),
        "float32 text": Form(lambda value: repr(float(np.float32(value))), mark="."),
        "thousands": _text_number("{:,f}".format),
        "currency": _text_number(lambda value: f"{'-' if value < 0 else ''}${abs(value):,f}", unit="$"),
        "accounting": _text_number(lambda value: f"({-value:,f})" if value < 0 else f"{value:,f}"),
        "limit": _text_number(lambda value: {low: "<", high: ">"}.get(value, "") + f"{value:f}"),
        "unit": _text_number("{:f} kg".format, unit="kg"),
    }
    if decimals:
        forms["decimal comma"] = _text_number(lambda value: f"{value:f}".translate(swap_marks), ",")
        forms["grouped comma"] = _text_number(lambda value: f"{value:,f}".translate(swap_marks), ",")
    else:
        forms["int32"] = Form(int, pa.int32())
        forms["int64"] = Form(int, pa.int64())
    return _numeric_feature(rng, "measurement", grid, forms)


def continuous(rng):
    """Doubles with all their digits. New rows also take the midpoints, and the doubles next to both."""
    levels = np.sort(rng.normal(size=TRAINING_LEVELS)) * 10.0 ** pick(rng, (-9, 0, 6))
    points = np.concatenate([levels, (levels[1:] + levels[:-1]) / 2])
    grid = tuple(np.sort([*points, *np.nextafter(points, np.inf), *np.nextafter(points, -np.inf)]).tolist())
    forms = {"float64": Form(float, pa.float64(), mark="."), "text": Form(repr, mark=".")}
    return Feature("continuous", tuple(levels.tolist()), grid, forms, grid)


def share(rng):
    decimals = pick(rng, (2, 3, 4))
    percent = _text_number(lambda value: f"{value.scaleb(2):f}%", unit="%")
    forms = {**_native_numbers(decimals), "percent": percent}
    return _numeric_feature(rng, "share", _decimal_grid(3, 1, decimals), forms)


def time_of_day(rng):
    clock = _text_number(
        lambda value: f"{int(value):02}:{int(value % 1 * 60):02}", None, unit="h:mm", is_exportable=False
    )
    forms = {"float64": Form(float, pa.float64(), mark="."), "clock": clock}
    return _numeric_feature(rng, "time of day", _decimal_grid(125, 25, 2), forms)


def indicator(rng):
    """0 and 1, learnt as numbers."""
    forms = {
        "int64": Form(int, pa.int64()),
        "int8": Form(int, pa.int8()),
        "float32": Form(float, pa.float32(), mark="."),
        "text": Form(str, trains=False),
        "boolean": Form(bool, pa.bool_(), trains=False),
    }
    return Feature("indicator", (0, 1), (0, 1), forms, (0, 1))


def flag(rng):
    def words(no, yes):
        return lambda value: yes if value else no

    forms = {
        "No/Yes": Form(words("No", "Yes")),
        "N/Y": Form(words("N", "Y")),
        "FALSE/TRUE": Form(words("FALSE", "TRUE")),
        "mixed": Form(words("No", "Yes"), variants=(words("N", "Y"), words("no", "YES"), words("0", "1"))),
        "boolean": Form(bool, pa.bool_()),
        "0/1": Form(int, pa.int64(), trains=False),
    }
    return Feature("flag", (False, True), (False, True), forms)


def _category_forms():
    def lower(value):
        """The manual keeps codes such as `a` and `A` distinct."""
        return value.lower() if len(value) > 1 else value

    return {
        "text": Form(str),
        "mixed": Form(str, variants=(str.upper, lower, " {} ".format)),
        "dictionary": Form(str, pa.dictionary(pa.int32(), pa.string())),
    }


def nominal(rng):
    if rng.random() < 0.2:
        # These stay distinct, so no cell may change its case.
        forms = {name: form for name, form in _category_forms().items() if name != "mixed"}
        return Feature("nominal", ("a", "A", "b", "B"), ("a", "A", "b", "B", "unseen"), forms)
    levels = pick(rng, NOMINAL_LEVELS)
    return Feature("nominal", levels, (*levels, "unseen"), _category_forms())


def code(rng):
    """Numbers that name categories."""
    forms = {
        "dictionary": _category_forms()["dictionary"],
        "text": Form(str),
        "int64": Form(int, pa.int64()),
        "float64": Form(float, pa.float64(), mark="."),
        "point zero": Form("{}.0".format, mark="."),
    }
    return Feature("code", (4, 8, 6, 12), (4, 8, 6, 12, 5), forms)


def ordinal(rng):
    bands = tuple(f"{low}-{low + 4}" for low in range(85, 115, 5))
    kind, levels = pick(rng, (("ordinal", ("XS", "S", "M", "L", "XL")), ("bands", bands)))
    forms = {"ordered": Form(str, pa.dictionary(pa.int32(), pa.string(), ordered=True)), **_category_forms()}
    return Feature(kind, levels, (*levels, "unseen"), forms)


def day(rng):
    def midnight(value):
        return datetime(value.year, value.month, value.day)

    first = pick(rng, (date(2024, 1, 20), date(1969, 12, 1)))
    forms = {
        "timestamp": Form(midnight, pa.timestamp("us")),
        "date": Form(lambda value: value, pa.date32()),
        "iso": Form(date.isoformat),
        "iso with time": Form("{} 00:00:00".format),
        "day first": Form("{:%d/%m/%Y}".format, is_plain=False, date_order="dmy"),
        "month first": Form("{:%m/%d/%Y}".format, is_plain=False, date_order="mdy"),
        "month name": Form("{:%d %b %Y}".format, is_plain=False, is_exportable=False),
    }
    grid = [first + timedelta(days) for days in range(2 * TRAINING_LEVELS + 4)]
    return _numeric_feature(rng, "date", grid, forms, lambda value: (value - date(1970, 1, 1)).days)


def duration(rng):
    forms = {
        unit: Form(
            lambda value: value, pa.duration(unit), is_plain=False, is_exportable=False, unit="duration"
        )
        for unit in ("us", "s", "ns")
    }
    forms["seconds"] = Form(timedelta.total_seconds, pa.float64(), is_plain=False, mark=".", trains=False)
    grid = [timedelta(minutes=45 * index) for index in range(2 * TRAINING_LEVELS + 4)]
    return _numeric_feature(rng, "duration", grid, forms, lambda value: value / timedelta(1))


# How often each kind of feature is drawn.
FEATURE_WEIGHTS = {
    measurement: 20,
    continuous: 4,
    share: 3,
    time_of_day: 1,
    indicator: 4,
    flag: 7,
    nominal: 7,
    code: 4,
    ordinal: 7,
    day: 5,
    duration: 1,
}


def draw_feature(rng):
    return pick(rng, [draw for draw, weight in FEATURE_WEIGHTS.items() for _ in range(weight)])(rng)


def store_column(feature, form, values, missing="null"):
    """An Arrow array of `values`. None becomes, by `missing`, a `null`, a `word` or MISSING_CODE."""
    cells = []
    for row, value in enumerate(values):
        if value is not None:
            # The usual spelling must stay the commonest, since that one names the category.
            is_variant = form.variants and row % 7 == 0
            cells.append((form.variants[row // 7 % len(form.variants)] if is_variant else form.write)(value))
        elif missing == "code":
            cells.append(str(MISSING_CODE) if form.type == TEXT else form.write(MISSING_CODE))
        elif missing == "word" and form.type == TEXT:
            cells.append(MISSING_WORDS[row % len(MISSING_WORDS)])
        else:
            cells.append(None)
    if pa.types.is_dictionary(form.type) and form.type.ordered:
        order = [level for level in feature.grid if level in feature.levels or level in cells]
        return pa.array(pd.Categorical(cells, order, ordered=True)).cast(form.type)
    return pa.array(cells, form.type)


def write_file(table, path, mark):
    """Parquet or CSV, by the path's ending. Beside a decimal comma, the delimiter is a semicolon."""
    if path.suffix == ".parquet":
        pq.write_table(table, path)
        return
    columns = [
        # A float32 is written with its own shortest digits, as pandas does.
        column.cast(pa.string()) if column.type == pa.float32() else column
        for column in table.columns
    ]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=";" if mark == "," else ",")
        writer.writerow(table.column_names)
        writer.writerows(zip(*(column.to_pylist() for column in columns), strict=True))


_NULLABLE_DTYPES = {
    pa.int8(): pd.Int8Dtype(),
    pa.int32(): pd.Int32Dtype(),
    pa.int64(): pd.Int64Dtype(),
    pa.float32(): pd.Float32Dtype(),
    pa.float64(): pd.Float64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
    pa.string(): pd.StringDtype(),
}


def _to_polars(table):
    """polars keeps an order of categories only in an Enum."""
    return pl.DataFrame(
        pl.Series(name, column.to_pylist(), pl.Enum(column.chunk(0).dictionary.to_pylist()))
        if pa.types.is_dictionary(column.type) and column.type.ordered
        else pl.Series(name, column)
        for name, column in zip(table.column_names, table.columns, strict=True)
    )


FRAMES = {
    "pandas": lambda table: table.to_pandas(),
    "pandas nullable": lambda table: table.to_pandas(types_mapper=_NULLABLE_DTYPES.get),
    "pandas on Arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": _to_polars,
    "Arrow": lambda table: table,
}
