import csv
import gzip
import io
import pickle
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.datasets.loading import load_test
from kimbal_dsl.io.options import DataOptions

nan = np.nan
CLEAN = "age,town,class\n30.5,Huế,no\n41,Vinh,yes\n,Huế,no\n"


def lines(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


def unused(dataset):
    return {column.name: column.kind for column in dataset.report.columns if not column.used}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN, {}),
        (CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", "\n\n") + "  \n", {}),
        (CLEAN.replace(",", " , "), {}),
        (CLEAN.replace("\n", ",\n"), {}),
        (CLEAN.rstrip(), {}),
        (CLEAN.replace("41", '"41"'), {}),
        (gzip.compress(CLEAN.encode()), {"name": "DATA.CSV.GZ"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_saved_forms_give_one_table(read, content, options):
    table = read(content, **options).table
    table.check()
    assert [(one.name, one.categories) for one in table.schema.columns] == [
        ("age", None),
        ("town", ("Huế", "Vinh")),
    ]
    assert_array_equal(table.X, [[30.5, 0], [41, 1], [nan, 0]])
    assert (table.schema.classes, table.schema.positive, table.y.tolist()) == (("no", "yes"), 1, [0, 1, 0])


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ("b a c a", ("a", "b", "c")),
        ("True False True True", ("False", "True")),
        ("10 2 -1 2", ("-1", "2", "10")),
        ("1 1.0 0 0.0", ("0", "1")),
        ("01 02 01 02", ("01", "02")),
        ("0.50 1.50 0.50 0.50", ("0.50", "1.50")),
        ("a A None a", ("A", "a", "None")),
    ],
)
def test_classes_keep_their_spelling_in_sorted_order(read, labels, classes):
    assert read(lines("x,y", enumerate(labels.split()))).table.schema.classes == classes


def test_positive_class(read):
    text = lines("x,y", enumerate("0001"))
    assert read(text).report.positive == "1"
    assert read(text, positive="0.0").report.positive == "0"
    assert read(lines("x,y", enumerate("0101"))).report.positive == "1"


def test_words_that_look_missing(read):
    text = lines(
        "pain,y", zip(["None", "Mild", "Severe", "", "?", "NA", "<null>", " ? "], "abababab", strict=True)
    )
    usual, own = read(text), read(text, missing=("None",))
    assert usual.table.schema.columns[0].categories == ("Mild", "None", "Severe")
    assert usual.report.columns[0].missing == 5
    assert own.table.schema.columns[0].categories == ("<null>", "?", "Mild", "NA", "Severe")
    assert own.report.columns[0].missing == 2


def test_a_number_can_mean_missing(read):
    assert_array_equal(read("x,y\n-999.0,a\n1,b\n-999,a\n", missing=("-999",)).table.X[:, 0], [nan, 1, nan])


def test_rows_without_a_target_are_dropped_with_their_categories(read):
    data = read("c,y\nu,a\nv,?\nw,b\n,\n")
    assert (data.report.rows, data.report.rows_without_target, data.report.columns[0].missing) == (3, 1, 0)
    assert data.source_rows.tolist() == [0, 2]
    assert data.table.schema.columns[0].categories == ("u", "w")
    assert data.table.X[:, 0].tolist() == [0, 1]


def test_columns_left_out_are_named_and_can_be_kept(read):
    rows = [
        (i + 1, i // 2, f"P{i}", f"note {i}", 7, "", f"2020-01-{i % 28 + 1:02}", i % 3, i * i, i % 2)
        for i in range(60)
    ]
    text = lines(",patientId,code,notes,same,blank,seen,store_id,paid,y", rows)
    data = read(text)
    assert unused(data) == {
        **dict.fromkeys(["row_names", "patientId", "code"], "identifier"),
        "notes": "text",
        "same": "numeric",
        "blank": "numeric",
        "seen": "date",
    }
    assert all(f"`{name}`" in " ".join(data.report.notes) for name in unused(data))
    kept = read(text, keep=("row_names", "seen"), drop=("paid",)).table
    assert [column.name for column in kept.schema.columns] == ["row_names", "seen", "store_id"]
    assert kept.X[0].tolist() == [1, 18262, 0]


def test_a_row_counter_is_left_out_unless_it_is_the_data(read):
    assert unused(read(lines("n,a,b,y", [(i, i % 3, i % 7, i < 9) for i in range(60)]))) == {
        "n": "identifier"
    }
    assert unused(read(lines("x,y", [(i, i % 10 == 0) for i in range(100)]))) == {}


def test_a_lone_constant_is_used(read):
    assert read("c,y\nc,no\nc,yes\nc,yes\n").table.X.shape == (3, 1)


def test_categorical_keeps_spelling(read):
    column = read("code,y\n1.10,a\n1.1,b\n02,a\n", categorical=("code",)).table.schema.columns[0]
    assert column.categories == ("1.1", "1.10", "02")


@pytest.mark.parametrize("rows", [30, 400_000])
def test_a_stray_word_is_reported(read, rows):
    data = read(lines("x,y", [*((i % 500 + 0.123456, i % 2) for i in range(rows)), ("l2", 0)]))
    assert (data.report.columns[0].kind, data.report.columns[0].missing) == ("numeric", 1)
    assert f"line {rows + 2:,} has `l2`" in data.report.notes[0]


def test_counts_with_an_open_end_are_categories(read):
    data = read(lines("doors,y", zip(["2", "3", "4", "5more"] * 5, "ab" * 10, strict=True)))
    assert data.table.schema.columns[0].categories == ("2", "3", "4", "5more")


def test_repeated_and_blank_names(read):
    data = read("a,a,,a_2,y\n1,2,3,4,p\n5,6,7,8,q\n")
    assert [column.name for column in data.table.schema.columns] == ["a", "a_3", "column_3", "a_2"]
    assert data.table.X[1].tolist() == [5, 6, 7, 8]


def test_ranks_serve_any_column(read):
    data = read(
        "card_id,day,unclear,x,y\n"
        "90000000000000000002,2/1/2021,1/2/2020,10,a\n"
        "90000000000000000001,13/12/2020,2/1/2020,9,b\n"
        "90000000000000000001,,2/1/2020,10,a\n"
    )
    ranks = pickle.loads(pickle.dumps(data.ranks))
    assert [ranks(name).tolist() for name in ("card_id", "day", "x", "y")] == [
        [1, 0, 0],
        [1, 0, -1],
        [1, 0, 1],
        [0, 1, 0],
    ]
    with pytest.raises(KimbalError, match="day or the month first"):
        ranks("unclear", in_time=True)
    with pytest.raises(KimbalError, match="did you mean `day`"):
        ranks("days")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "has no rows"),
        ("a,b", {}, "has no rows"),
        ("a,b\n", {}, "has no rows"),
        ("a,y\n1,p\n2,p\n", {}, "only one class, `p`"),
        ("a,y\n1,\n2,\n", {}, "`y` is empty"),
        ("a:y\n1:p\n2:q\n", {}, "only one column"),
        ("a,y\n1,p\n2,q,r\n", {}, "line 3 of `data.csv` has 3 cells"),
        ('a,y\n1,p\n2,"q\n3,p\n4,q\n', {}, "quote on line 3"),
        ("a,y\n1,\n1,p\n-inf,q\n", {}, r"`a` has an infinite value \(inf\) in line 4"),
        ("id,y\n1,p\n2,q\n", {}, "no column to learn from: `id` is an identifier"),
        (
            lines("sold,size,price", [(i % 2, i, 1000 * i) for i in range(40)]),
            {},
            "likely class columns: `sold`$",
        ),
        (lines("sold,price", [(i % 2, i % 25 + 0.5) for i in range(400)]), {}, "25 different values"),
        (CLEAN, {"target": "clas"}, "did you mean `class`"),
        (CLEAN, {"drop": ("agee",)}, "did you mean `age`"),
        (CLEAN, {"drop": ("class",)}, "names the target"),
        (CLEAN, {"drop": ("age",), "keep": ("age",)}, "in both"),
        (CLEAN, {"positive": "yess"}, "did you mean `yes`"),
        (CLEAN, {"encoding": "zip"}, "not a text encoding"),
        (CLEAN, {"sheet": "one"}, "does not apply"),
        (CLEAN.encode("utf-16"), {}, "not utf-8 text"),
        ("a,y\né,p\ne,q\n".encode("cp1252"), {}, "not utf-8 text"),
        ("a,y\né,p,r\ne,q\n".encode("cp1252"), {}, "not utf-8 text"),
        (gzip.compress(CLEAN.encode())[:-12], {"name": "data.csv.gz"}, "damaged"),
    ],
)
def test_faults_name_their_cause(read, content, options, message, capfd):
    with pytest.raises(KimbalError, match=message) as caught:
        read(content, **options)
    assert caught.value.fix
    assert not capfd.readouterr().err


def test_many_classes_can_be_insisted_on(read):
    text = lines("x,y", [(i, i % 80) for i in range(400)])
    assert len(read(text, categorical=("y",)).table.schema.classes) == 80


def test_a_test_file_takes_the_training_schema(read, tmp_path):
    train = read("x,code,y\n1,1.1,0\n2,1.10,1\n3,k,0\n")

    def second(text):
        (tmp_path / "test.csv").write_text(text)
        return load_test("test.csv", DataOptions(), tmp_path, train)

    table = second("y,extra,code,x\n1.0,e,1.10,99\n0,e,7.5,\n,e,1.1,1\n")
    table.check()
    assert_array_equal(table.X, [[99, 1], [nan, -1]])
    assert table.y.tolist() == [1, 0]
    for text, message in [
        ("x,y\n1,0\n", "lacks 1 column that the model uses: `code`"),
        ("x,code\n1,k\n", "no column `y`"),
        ("x,code,y\n1,k,2\n", "the class `2`"),
        ("x,code,y\n", "no row with"),
        ("x,code,y\nlow,k,0\n", "held numbers in training"),
    ]:
        with pytest.raises(KimbalError, match=message):
            second(text)


WORDS = st.sampled_from(["a", "A", "None", 'o\'clock "x"', "x,y", "two\nlines", "=1+1", "<b>", "ế", ""])


@given(st.lists(st.tuples(st.floats(allow_infinity=False), WORDS), max_size=8))
def test_cells_come_back_as_written(read, rows):
    rows = [(0.5, "a"), (1.5, "b"), *rows]
    text = io.StringIO()
    csv.writer(text).writerows([("dose [mg]", "=1+1", "y"), *((*row, i % 2) for i, row in enumerate(rows))])
    table = read(text.getvalue(), keep=("dose [mg]", "=1+1")).table
    assert_array_equal(table.X[:, 0], [number for number, _ in rows])
    categories = table.schema.columns[1].categories
    assert ["" if np.isnan(code) else categories[int(code)] for code in table.X[:, 1]] == [
        word for _, word in rows
    ]


CELLS = st.sampled_from(
    ["1", "2.5", "a", "", "?", "nan", "inf", "1e999", "²", "9" * 30, "2020-01-02", '"', " ", "\0", ","]
)


@given(st.lists(st.tuples(CELLS, CELLS, CELLS), max_size=8))
def test_any_text_gives_a_table_or_a_message(read, rows):
    with suppress(KimbalError):
        table = read(lines("a,b,y", rows)).table
        table.check()
        assert table.class_counts.min() > 0 and not np.isinf(table.X).any()


def test_a_date_can_mean_missing(read):
    data = read("seen,y\n1900-01-01,a\n1970-01-02 12:00,b\n", keep=("seen",), missing=("1900-01-01",))
    assert_array_equal(data.table.X[:, 0], [nan, 1.5])
