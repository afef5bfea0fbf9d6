"""What spreadsheets, statistics packages and databases write, to learn from and to predict."""

import csv
import datetime
import io
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.datasets.frames import decode, encode_like, encode_xy
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.parsing import distinct
from tests.datasets.streaming import stream_rows

HEADER = ["age", "balance", "smoker", "ward", "relapse"]
ROWS = [
    [
        20 + i * 7 % 61,
        (i * 313.25 - 3132.5) if i % 9 != 8 else "",
        "yes" if i % 3 else "no",
        ("north", "south", "west", "")[i // 4 % 4],
        int(i % 5 == 0),
    ]
    for i in range(60)
]


def written(rows=ROWS, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows([header, *rows] if header else rows)
    return text.getvalue()


def respelled(name, spell):
    at = HEADER.index(name)
    return written([[*row[:at], (row[at] != "" and spell(row[at])) or "", *row[at + 1 :]] for row in ROWS])


def with_gaps(word, **dialect):
    return written([[word if cell == "" else cell for cell in row] for row in ROWS], **dialect)


def accounts(value):
    return " $-   " if not value else f" $({-value:,.2f})" if value < 0 else f" ${value:,.2f} "


CLEAN = written()
TOP, BODY = CLEAN.split("\n", 1)
SUMS = [sum(row[at] or 0 for row in ROWS) for at in (0, 1, 4)]
BARS = [" | ".join(f"{cell:<9}" for cell in row) for row in [HEADER, *ROWS]]
FORMS = {
    "accounting": respelled("balance", accounts),
    "minus after": respelled("balance", lambda value: f"{abs(value):.2f}{'-' * (value < 0)}"),
    "Unicode minus and euros": respelled("balance", lambda value: f"{value:,.2f}\u00a0€".replace("-", "−")),
    "francs": respelled("balance", lambda value: f"CHF {value:,.2f}".replace(",", "'")),
    "units": respelled("age", lambda age: f"{age} years"),
    "units here and there": respelled("age", lambda age: f"{age}yrs" if age % 2 else str(age)),
    "padded": respelled("age", "{:03}".format),
    "limits": respelled("age", lambda age: {20: "<20", 80: "≥ 80"}.get(age, str(age))),
    "text formulas": respelled("ward", '="{}"'.format),
    "yes in many ways": CLEAN.replace("yes", "TRUE", 3).replace("yes", "Y", 3).replace("no,", "0,", 2),
    "open ends": respelled("age", lambda age: "80+" if age == 80 else f"'{age}"),
    "durations": respelled("age", "{} days 00:00:00".format),
    "Qualtrics": f"{TOP}\nAge?,Balance?,Smokes?,Ward?,Ill?\n"
    + ",".join(['"{""ImportId"":""Q""}"'] * 5)
    + f"\n{BODY}",
    "NULL": with_gaps("NULL"),
    "MySQL": with_gaps("\\N", delimiter="\t"),
    "pandas": with_gaps("nan"),
    "Excel errors": with_gaps("#N/A"),
    "SPSS": "\ufeff" + with_gaps(" "),
    "SPSS to Excel": with_gaps("#NULL!"),
    "psql": "\n".join([BARS[0], re.sub("[^|]", "-", BARS[0]).replace("|", "+"), *BARS[1:], "(60 rows)", ""]),
    "sqlcmd": f"{TOP}\n---,-------,------,----,-------\n{BODY}\n(60 rows affected)\n",
    "Markdown": "".join(f"| {line} |\n" for line in [BARS[0], " | ".join(["---"] * 5), *BARS[1:]]),
    "joined with marks": f"\ufeff{written(ROWS[:30])}\ufeff{written(ROWS[30:], quoting=csv.QUOTE_ALL)}",
    "joined in capitals": written(ROWS[:30]) + written(ROWS[30:], [name.upper() for name in HEADER]),
    "sums with no name": CLEAN + "{},{},,,{}\n".format(*SUMS),
    "total in the middle": CLEAN + "{},{},,All wards,{}\n".format(*SUMS),
    "footnote with a comma": CLEAN + "\nSource: the clinic, 2024\n",
    "merged header": f"age,Details,,,relapse\n,balance,smoker,ward,\n{BODY}",
    "merged header, wide": f"Person,,smoker,ward,relapse\nage,balance,,,\n{BODY}",
    "labels under names": f'{TOP}\nAge in years,"Balance, in $",Smokes?,Ward name,Relapsed?\n{BODY}',
}


@pytest.fixture
def predict(tmp_path):
    """The rows that a model of this data would be given, and the notes."""

    def predict(data, text, **options):
        (tmp_path / "new.csv").write_text(text, encoding="utf-8")
        rows = stream_rows(tmp_path / "new.csv", DataOptions(**options), data.table.schema, notes := [])
        return np.vstack(list(rows)), notes

    return predict


def assert_same(ours, clean):
    assert [(one.name, one.categories) for one in ours.table.schema.columns] == [
        (one.name, one.categories) for one in clean.table.schema.columns
    ]
    assert (ours.report.rows, ours.report.classes) == (clean.report.rows, clean.report.classes)
    assert_array_equal(ours.table.X, clean.table.X)


@pytest.mark.parametrize("form", FORMS)
def test_an_export_reads_as_the_clean_file(read, predict, monkeypatch, form):
    clean, data = read(CLEAN), read(FORMS[form])
    assert_same(data, clean)
    assert_array_equal(predict(data, FORMS[form])[0], clean.table.X)
    assert_array_equal(predict(data, CLEAN)[0], clean.table.X)
    monkeypatch.setattr(distinct, "MAX_SCALAR_VALUES", 5)
    assert_same(read(FORMS[form]), clean)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (written(ROWS[:30]) + written([row[::-1] for row in ROWS[30:]], HEADER[::-1]), "another order"),
        (respelled("age", lambda age: f"{age}%" if age % 2 else str(age)), "mixes percentages"),
        (respelled("age", lambda age: f"{'$€'[age % 2]}{age}"), "mixes the currencies"),
    ],
    ids=["joined", "percentages", "currencies"],
)
def test_what_has_no_one_reading_is_refused(read, text, message):
    with pytest.raises(KimbalError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (
            respelled("age", lambda age: f"{age} years" if age % 2 else f"{12 * age} months"),
            "not read as numbers",
        ),
        (respelled("age", lambda age: f"{age / 10}k" if age % 3 else str(age)), "`2.0k` is read as 2000"),
        (respelled("age", lambda age: "999" if age < 25 else str(age)), "999 is read as a number in `age`"),
        (FORMS["limits"], "a limit such as `<20`"),
    ],
    ids=["two units", "thousands", "nines", "limits"],
)
def test_a_doubtful_column_is_named(read, text, note):
    assert note in " ".join(read(text).report.notes)


@pytest.mark.parametrize(
    ("trained", "new", "wanted"),
    [
        ("{} kg", "70", 70),
        ("{} kg", "70KG", 70),
        ("{} kg", "154 lb", "held numbers in kg"),
        ("{}", "70 kg", "has `70 kg`"),
        ("{}", "<5", 5),
        ("{}", "$(1,200.50)", -1200.5),
        ("{}", "2024-05-01", "it has dates"),
        ("{}", "12%", "it has percentages"),
        ("{}%", "12", "held percentages"),
        ("{}%", "0.12", 0.12),
        ("{}%", "12 %", 0.12),
        ("19{}-01-01", "25571", 2),
        ("19{}-01-01", "19700103", 2),
        ("19{}-01-01", "03JAN1970", 2),
        ("19{}-01-01", "2", "held dates"),
        ("8:{}", "9:30 PM", 21.5),
    ],
)
def test_one_new_row_is_read_as_training_was_or_refused(read, predict, trained, new, wanted):
    data = read(written([[trained.format(at), at % 2] for at in range(20, 50)], ["x", "y"]), keep=("x",))
    text = written([[new, "k"]], ["x", "other"])
    if isinstance(wanted, str):
        with pytest.raises(KimbalError, match=wanted):
            predict(data, text)
    else:
        assert predict(data, text)[0].tolist() == [[wanted]]


@pytest.mark.parametrize("smoker", ["TRUE", "1", "1.0", "t", "Y", "Yes."])
def test_a_flag_is_known_in_any_spelling(read, predict, smoker):
    X, notes = predict(read(CLEAN), f"Ward,Smoker,Balance,Age\nwest,{smoker},0,30\n")
    assert (X.tolist(), notes) == ([[30, 0, 1, 2]], [])


def test_a_first_case_without_numbers_is_predicted(read, predict):
    assert len(predict(read(CLEAN), f"{TOP}\nunknown,n/a,,,\n{BODY}")[0]) == len(ROWS) + 1


def test_a_frame_of_new_rows_is_checked_for_percentages():
    for others in ({}, {"c": "u"}):
        table, _ = encode_xy(pd.DataFrame({"x": ["10%", "25%"], **others}), ["a", "b"])
        with pytest.raises(KimbalError, match="held percentages"):
            encode_like(pd.DataFrame({"x": [12], **others}), table.schema)


DAYS = [datetime.datetime(2023, 12, 20, 7) + datetime.timedelta(hours=53 * at) for at in range(40)]


@pytest.mark.parametrize("many", [5, 1000])
@pytest.mark.parametrize(
    "form", ["%Y%m%d", "%d%m%Y", "%d%b%Y:%H:%M:%S", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p"]
)
def test_dates_come_back_as_dates(read, monkeypatch, form, many):
    monkeypatch.setattr(distinct, "MAX_SCALAR_VALUES", many)
    rows = [["NA", 0], *([day.strftime(form), at % 2] for at, day in enumerate(DAYS))]
    back = decode(read(written(rows, ["visit_date", "y"]), keep=("visit_date",)).table)["visit_date"]
    assert back[1:].tolist() == [day if "%M" in form else day.replace(hour=0) for day in DAYS]
    assert pd.isna(back[0])


@pytest.mark.parametrize(
    ("name", "spell", "kind"),
    [
        ("card", lambda at: f"{4e15 + at**3 * 1e10:.5E}", "identifier"),
        ("card", lambda at: str(4 * 10**15 + at**3), "identifier"),
        ("revenue", lambda at: str(4 * 10**9 + at**3), "numeric"),
        ("stage", lambda at: f"{at % 5 + 1}{'a' * (at % 2)}", "categorical"),
        ("has_zip", lambda at: at % 2, "numeric"),
        ("days_since_date", lambda at: 4000 + at**2, "numeric"),
        ("x", lambda at: f"2024-01-{at % 28 + 1:02}" if at % 3 else "0000-00-00", "date"),
        ("x", lambda at: f"Mar-{at + 10}", "date"),
        ("x", lambda at: f"2024年1月{at % 28 + 1}日", "date"),
    ],
)
def test_a_column_is_taken_for_what_it_is(read, name, spell, kind):
    data = read(written([[spell(at), at % 7, at % 2] for at in range(60)], [name, "z", "y"]))
    assert data.report.columns[0].kind == kind


def test_a_last_case_that_happens_to_add_up_is_kept(read):
    assert read("a,b,y\n" + "1,1,p\n0,0,q\n" * 4 + "4,4,p\n").report.rows == 9


def test_dates_in_two_orders_are_dates_but_cannot_be_used(read):
    rows = [
        [day.strftime("%d/%m/%Y" if at % 2 else "%m/%d/%Y"), at % 7, at % 2] for at, day in enumerate(DAYS)
    ]
    text = written(rows * 5, ["seen", "x", "y"])
    assert read(text).report.columns[0].kind == "date"
    with pytest.raises(KimbalError, match="several orders"):
        read(text, keep=("seen",))


def test_many_dressed_numbers_round_as_python_does(read):
    values = np.random.default_rng(0).normal(size=3000) * 10.0 ** (np.arange(3000) % 14)
    texts = [f"{value:,.{at % 6}f}" for at, value in enumerate(values)]
    data = read(
        written([[f"{text} kg/m2" if at < 1500 else text, at % 2] for at, text in enumerate(texts)], "xy")
    )
    assert data.table.X[:, 0].tolist() == [float(text.replace(",", "")) for text in texts]
    percent = read(written([[f"{text}%", at % 2] for at, text in enumerate(texts)], "xy"))
    assert_allclose(percent.table.X, data.table.X / 100, rtol=1e-15)


def workbook(change):
    book = openpyxl.Workbook()
    for row in [HEADER, *ROWS]:
        book.active.append([None if cell == "" else cell for cell in row])
    change(book.active)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def test_merged_cells_stand_for_each_of_their_rows(read):
    def merge(sheet):
        for row in range(2, 62, 4):
            sheet.merge_cells(f"D{row}:D{row + 3}")

    assert_same(read(workbook(merge), "a.xlsx"), read(CLEAN))


def test_formulas_that_were_never_worked_out_are_named(read):
    def add(sheet):
        sheet.insert_cols(1)
        for row in range(1, 62):
            sheet[f"A{row}"] = f"=B{row}*12" if row > 1 else "months"

    with pytest.raises(KimbalError, match="formulas in `months`"):
        read(workbook(add), "a.xlsx")
    assert_same(read(workbook(add), "a.xlsx", drop=("months",)), read(CLEAN))


def test_training_settles_the_form_of_new_rows(read, predict):
    data = read("crea;seen;y\n1,5;13/02/1970;a\n0,75;01/03/1970;b\n", keep=("seen",))
    for text in ('crea,seen\n"1,125",02/01/1970\n', "crea;seen\n1,125;02/01/1970\n"):
        assert predict(data, text)[0].tolist() == [[1.125, 1]]
    assert predict(data, "crea,seen\n1.125,01/13/1970\n")[0].tolist() == [[1.125, 12]]


def test_a_flag_of_ones_and_zeros_takes_words(read, predict):
    X, [note] = predict(read("flag,y\n1,a\n0,b\n"), "flag\n" + "TRUE\nno\n" * 70_000)  # Several batches.
    assert X[:, 0].tolist() == [1, 0] * 70_000 and "read as 1" in note


def test_sql_and_predict_need_only_the_users_own_columns(kimbal, tmp_path):
    (tmp_path / "t.csv").write_text(
        written([[at, at % 2, at > 40] for at in range(60)], ["Dose  mg", "z", "y"])
    )
    assert kimbal("run", "-e", 'data "t.csv" | reduce select(k=1) | fit tree', "--out", "run").status == 0
    assert '"Dose  mg"' in kimbal("export", "run", "--to", "sql").out
    (tmp_path / "new.csv").write_text("dose_mg\n50\n")
    assert kimbal("predict", "run", "new.csv").out.splitlines()[1].startswith("True,")
