"""SQL parses each cell to the number that `predict` gives the model, or stops."""

from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.datasets.encode import encode_features
from kimbal_dsl.io.raw import RawTable
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, EQUAL, NOT_EQUAL
from kimbal_dsl.schema.conform import encode_rows
from kimbal_dsl.sql.builder import SqlBuilder
from kimbal_dsl.table import Column, ColumnFormat, Schema

MISSING = -12345.0
# The engine's own message: SQLite can give none without its JSON functions.
STOPPED = "kimbal cannot read this x|integer overflow"


def raw_table(cells):
    return RawTable("rows", {"x": pa.chunked_array([pa.array(cells)])}, len(cells))


def schema_of(column):
    return Schema((column,), "y", ("no", "yes"), 1)


def trained_on(cells, **record):
    [column], _, _ = encode_features(raw_table(cells))
    return schema_of(replace(column, format=replace(column.format, **record)))


def cell_sql(schema, dialect):
    """A statement whose `prediction` is the parsed cell."""
    sql = SqlBuilder(schema, dialect=dialect)
    if (categories := schema.columns[0].categories) is None:
        return sql.statement(sql.cell(0, MISSING), "data")
    codes = [(sql.condition(0, EQUAL, code), sql.number(code)) for code in range(len(categories))]
    return sql.statement(sql.case([*codes, (sql.is_missing(0), sql.number(MISSING))], sql.number(-1)), "data")


def answers(database, sql, cells):
    database.load({"id": list(range(len(cells))), "x": pa.array(cells)})
    result = database.query(sql)
    assert list(result.columns) == ["id", "x", "prediction"]
    return result.sort_values("id")["prediction"].astype(float).tolist()


def predicted(schema, cells):
    X, _ = encode_rows(raw_table(cells), schema)
    return np.nan_to_num(X[:, 0], nan=MISSING).tolist()


def dialects_for(database, portable=True):
    return [database.dialect, None] if portable and database.dialect != "mysql" else [database.dialect]


def written(*forms, scale=1):
    """Forty numbers of all sizes, in these forms by turns."""
    return [forms[n % len(forms)].format(round(1.5**n, 2) * scale) for n in range(40)]


def with_commas(texts):
    return [text.translate(str.maketrans(".,", ",.")) for text in texts]


PORTABLE_NUMBERS = {
    "plain": [*written("{}", "-{}", " {} ", "+{}", "{:.3e}", "{:.1E}"), ".5", "5.", "007"],
    "thousands": written("{:,.2f}", "-{:,.0f}", scale=1000),
    "spaces": [text.replace(",", "\u00a0") for text in written("{:,.2f}")],
    "apostrophes": [text.replace(",", "'") for text in written("{:,.2f}")],
    "lakhs": [*written("{:,.2f}"), "12,34,567", "1,23,45,678.5"],
    "dollars": [*written("${:,.2f}", "-${:,.2f}", "$-{:.0f}", "$  {:.2f}", "(${:,.2f})", "$({:.1f})"), "$ -"],
    "codes of currencies": written("USD {:.2f}", "{:.2f} USD"),
    "rupees": written("Rs. {:.2f}", "Rs.{:.0f}"),
    "brackets": written("{:.0f}", "({:.0f})"),
    "trailing minus": written("{:.2f}", "{:.2f}-"),
    "limits": written("{}", "{}", "{}", ">{}", "<= {}", "{:.0f}+"),
}
OTHER_NUMBERS = {
    "decimal commas": with_commas(written("{:.2f}", "-{:,.1f}", "{:,.0f}")),
    "euros": with_commas(written("{:,.2f} €")),
    "percentages": written("{:.1f}%", "-{:.2f} %", scale=1e-3),
    "units": written("{} kg", "{}KG", "-{} kgs", "{}"),
    "a unit with a digit": written("{} kg/m2"),
}


@pytest.mark.parametrize("form", [*PORTABLE_NUMBERS, *OTHER_NUMBERS])
def test_formatted_numbers_are_read_from_text_and_from_numbers(database, form):
    cells = [*(PORTABLE_NUMBERS | OTHER_NUMBERS)[form], "NA", "", None, "n/a"]
    schema = trained_on(cells)
    expected = predicted(schema, cells)
    assert schema.columns[0].categories is None and expected.count(MISSING) == 4
    numbers = [value for value in (0.125, -0.5, 1.234, 1e-7) if form != "percentages" or value < 1]
    for dialect in dialects_for(database, form in PORTABLE_NUMBERS):
        assert answers(database, cell_sql(schema, dialect), cells) == expected
        assert answers(database, cell_sql(schema, dialect), numbers) == numbers


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
@pytest.mark.parametrize("form", [*PORTABLE_NUMBERS, *OTHER_NUMBERS])
def test_parsing_under_a_score_is_shallow_enough_for_sqlite(database, form):
    cells = (PORTABLE_NUMBERS | OTHER_NUMBERS)[form]
    schema = trained_on(cells, missing=tuple(map(str, range(900, 940))))
    expected = [value > 0.5 for value in predicted(schema, cells)]
    for dialect in dialects_for(database, form in PORTABLE_NUMBERS):
        sql = SqlBuilder(schema, dialect=dialect)
        points = sql.add_column("points", sql.sum_where([sql.condition(0, ABOVE, 0.5)], np.array([1])))
        database.load({"x": cells})
        assert database.query(sql.statement(points, "data"))["prediction"].tolist() == expected
        sql = SqlBuilder(schema, dialect=dialect)
        winner = sql.argmax([sql.number(0.5), sql.cell(0, 0)], [sql.number(0), sql.number(1)])
        assert answers(database, sql.statement(winner, "data"), cells) == expected


@pytest.mark.parametrize("form", OTHER_NUMBERS)
def test_without_a_dialect_the_refusal_names_the_column_and_the_flag(form):
    with pytest.raises(KimbalError, match="`x`") as refusal:
        cell_sql(trained_on(OTHER_NUMBERS[form]), None)
    assert "--dialect" in refusal.value.fix


def test_a_notation_that_sql_cannot_read_is_refused_with_an_example():
    with pytest.raises(KimbalError, match=r"`x`.*`\d+:30`"):
        cell_sql(trained_on([f"{hour}:30" for hour in range(24)]), "duckdb")


@pytest.mark.parametrize(
    ("schema", "cells"),
    [
        (
            schema_of(Column("x")),
            ["19,000", "$38", "(38)", ">35", "1,5", "12%", "1_000", "1.2.3", "2024-01-01"],
        ),
        (
            trained_on(PORTABLE_NUMBERS["dollars"]),
            ["1,5", "0,125", "1,2345", "1234,567", "1.5,000", "€5", "1 2"],
        ),
        (trained_on(PORTABLE_NUMBERS["dollars"]), ["--5", "(5", "$1.2.3", ",500", "5$5", "1,,000", "$1e3"]),
    ],
)
def test_a_cell_that_sql_cannot_read_stops_the_query(database, schema, cells):
    for dialect in dialects_for(database):
        for cell in cells:
            with pytest.raises(Exception, match=STOPPED):
                answers(database, cell_sql(schema, dialect), ["1", cell])


def test_a_percentage_stored_without_its_sign_stops_the_query(database):
    with pytest.raises(Exception, match=STOPPED):
        answers(database, cell_sql(trained_on(OTHER_NUMBERS["percentages"]), database.dialect), [12.0])


@pytest.mark.parametrize(
    "cells",
    [
        [0.1, 0.3, 0.7, 99.9],
        np.float32([0.1, 0.3, 0.7, 99.9]),
        [Decimal("0.10"), Decimal("0.30"), Decimal("0.70"), Decimal("99.90")],
        ["0.1", "0.30", "7e-1", "99.90"],
    ],
    ids=["double", "float32", "decimal", "text"],
)
def test_a_threshold_and_a_missing_code_hold_in_any_type(database, cells):
    schema = schema_of(Column("x", format=ColumnFormat(decimals=1, missing=("99.9",))))
    tests = {
        (AT_MOST, 0.3): [1, 1, 0, 0],
        (ABOVE, 0.1): [0, 1, 1, 0],
        (EQUAL, 0.7): [0, 0, 1, 0],
        (NOT_EQUAL, 0.3): [1, 0, 1, 0],
    }
    for dialect in dialects_for(database):
        for test, expected in tests.items():
            sql = SqlBuilder(schema, dialect=dialect)
            outcome = sql.case([(sql.condition(0, *test), sql.number(1))], sql.number(0))
            assert answers(database, sql.statement(outcome, "data"), cells) == expected


def test_floats_keep_every_bit(database):
    doubles = np.random.default_rng(0).normal(size=200) * 10.0 ** np.arange(-20, 20).repeat(5)
    for dialect in dialects_for(database):
        for cells in (doubles, doubles.astype(np.float32)):
            assert answers(database, cell_sql(schema_of(Column("x")), dialect), cells) == cells.tolist()


@pytest.mark.parametrize("database", ["sqlite", "duckdb", "postgres"], indirect=True)
def test_nan_is_missing(database):
    for dialect in dialects_for(database):
        sql = cell_sql(trained_on([0.5, 1.5]), dialect)
        assert answers(database, sql, np.array([np.nan, 2.0])) == [MISSING, 2]


@pytest.mark.parametrize("cells", [[True, False], [1, 0], ["Yes", "no"], ["TRUE", "0"]])
@pytest.mark.parametrize("training", [[0, 1], ["N", "Y"], ["no", "yes"], [False, True]])
def test_flags_are_read_however_a_table_keeps_them(database, training, cells):
    for dialect in dialects_for(database):
        assert answers(database, cell_sql(trained_on(training), dialect), cells) == [1, 0]


def test_yes_is_no_number_in_a_column_of_counts(database):
    schema, cells = trained_on([0, 1, 2, 5]), [*map(str, range(30)), "yes", "N"]
    assert predicted(schema, cells)[-2:] == [MISSING, MISSING]
    for dialect in dialects_for(database):
        assert answers(database, cell_sql(schema, dialect), cells) == predicted(schema, cells)


@pytest.mark.parametrize(
    ("categories", "cells"),
    [
        (("A", "Aa", "a", "aa", "b"), ["a", "A", "aa", "Aa", "AA", "b", "B", " a ", "á", "NA", None]),
        (("Hue", "Huế", "New York"), ["hue", "HUẾ", "Hue\u0302\u0301", "nEw  yORK.", "Hué", "hue\t", ""]),
        (("N", "Y"), ["N", "\\N", "y", "Yes", "NO", "t", "1.0", "2", "?"]),
        (("4", "6", "other"), ["4", "6.0", "06", "6e0", "7", "Other", "6 cylinders"]),
        (("4", "6"), [4.0, 6.0, 5.0, None]),
        (("4", "6"), [Decimal("4.00"), Decimal("6.50")]),
        (("00501", "02134"), [501, 2134, 7]),
        (("01", "1", "2"), ["01", "1", "1.0", "001", "2.0"]),
        (("1.1", "1.10", "2.5"), ["1.1", "1.10", "1.100", "2.50"]),
        (("007", "008"), ['="007"', "'008", "8"]),
        (("east", "far west"), ["east\u00a0", "far\u00a0west"]),
        (("Na", "K"), ["Na", "NA", "na", "k"]),
    ],
)
def test_sql_knows_the_spellings_that_predict_does(database, categories, cells):
    schema = schema_of(Column("x", categories, format=ColumnFormat()))
    for dialect in dialects_for(database):
        assert answers(database, cell_sql(schema, dialect), cells) == predicted(schema, cells)


@pytest.mark.parametrize("database", ["mysql"], indirect=True)
@pytest.mark.parametrize("training", [[0, 1], ["no", "yes"]])
def test_a_bit_is_a_flag(database, training):
    database.load({"x": [True, False]}, types={"x": "BIT(1)"})
    assert database.query(cell_sql(trained_on(training), "mysql"))["prediction"].tolist() == [1, 0]


def test_categories_that_differ_only_in_spaces_are_refused():
    with pytest.raises(KimbalError, match=r"`x`.*only in spaces"):
        cell_sql(schema_of(Column("x", ("a", "a "))), "duckdb")


def test_a_declared_category_is_not_missing(database):
    schema = schema_of(Column("x", ("EU", "NA"), format=ColumnFormat()))
    assert answers(database, cell_sql(schema, database.dialect), ["NA", "EU", "?"]) == [1, 0, MISSING]


def test_an_ordered_category_is_its_position(database):
    schema = schema_of(Column("x", order=("S", "M", "L"), format=ColumnFormat(spellings=(("big", "L"),))))
    for dialect in dialects_for(database):
        cells = ["L", " S", "M", "big", "XL", None]
        assert answers(database, cell_sql(schema, dialect), cells) == [2, 0, 1, 2, MISSING, MISSING]


MOMENTS = [datetime(2024, 3, 31), datetime(1960, 1, 2, 3, 4, 5), datetime(2024, 2, 29, 23, 59, 59, 999_750)]


@pytest.mark.parametrize(
    "cells",
    [
        [*MOMENTS, None],
        [date(2024, 3, 31), date(1900, 1, 1)],
        [*map(datetime.isoformat, MOMENTS), "2024-03-31", "2024-03-31 08:30", "NA", "", "0000-00-00"],
    ],
)
def test_dates_are_days_since_1970_in_any_time_zone(database, cells):
    zones = {"postgres": "SET TIME ZONE 7", "mysql": "SET time_zone = '+07:00'"}
    database.execute(zones.get(database.dialect, "SELECT 1"))
    schema = trained_on(MOMENTS)
    assert answers(database, cell_sql(schema, database.dialect), cells) == predicted(schema, cells)


@pytest.mark.parametrize("database", ["sqlite", "duckdb", "postgres"], indirect=True)
def test_an_offset_is_applied(database):
    cells = ["1970-01-02T06:00:00+06:00", "1970-01-02 12:00:00Z"]
    assert answers(database, cell_sql(trained_on(MOMENTS), database.dialect), cells) == [1, 1.5]


@pytest.mark.parametrize(
    "cells",
    [
        ["31/03/2024", "1/2/2024", "05/6/1999", "7/12/2001 08:30", "NA"],
        ["3/31/24", "12/1/70", "1/2/68 23:59:59"],
        ["31.03.2024", "01.02.24"],
    ],
)
def test_dates_that_end_in_the_year_are_read_in_the_order_of_training(database, cells):
    schema = trained_on(cells[:2])
    sql = cell_sql(schema, database.dialect)
    assert answers(database, sql, cells) == predicted(schema, cells)
    assert answers(database, sql, [date(1970, 2, 1)]) == [31]
    with pytest.raises(Exception, match=f"{STOPPED}|out of range"):
        answers(database, sql, ["13/13/2024"])


def test_a_point_stops_the_query_where_training_had_commas_and_no_thousands(database):
    sql = cell_sql(trained_on(["1,5", "2,125", "12,5"]), database.dialect)
    assert answers(database, sql, ["1,125"]) == [1.125]
    with pytest.raises(Exception, match=STOPPED):
        answers(database, sql, ["1.125"])


def test_dates_with_the_names_of_months_are_refused():
    with pytest.raises(KimbalError, match="dates in `x`"):
        cell_sql(trained_on(["31 Mar 2024", "1 Apr 2024"]), "duckdb")


@pytest.mark.parametrize("cell", ["31/03/2024", "2024-02-30", "45382", "2024-03-31 03:00 PM"])
def test_another_date_stops_the_query(database, cell):
    with pytest.raises(Exception, match=f"{STOPPED}|out of range"):
        answers(database, cell_sql(trained_on(MOMENTS), database.dialect), [cell])


def test_durations_are_read_from_intervals_or_refused(database):
    cells = [timedelta(hours=36), timedelta(seconds=-1.5), None]
    schema = trained_on(cells)
    if database.dialect in ("sqlite", "mysql"):
        with pytest.raises(KimbalError, match="durations in `x`"):
            cell_sql(schema, database.dialect)
        return
    assert answers(database, cell_sql(schema, database.dialect), cells) == predicted(schema, cells)
    with pytest.raises(Exception, match=STOPPED):
        answers(database, cell_sql(schema, database.dialect), [3600])
