"""`weight=`, `prevalence=` and `use=` on `data`."""

import numpy as np
import pytest

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.datasets.loading import load, load_test
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.language.diagnostics import SpecError, SpecText
from kimbal_dsl.plan.study import prepare_study

WEIGHTS = [1 + row % 3 for row in range(40)]


def write(folder, weights=WEIGHTS, name="rows.csv"):
    rows = (
        f"{row * 7 % 11},{row % 5},{'yes' if row % 4 == 0 else 'no'},{w}" for row, w in enumerate(weights)
    )
    (folder / name).write_text("\n".join(["a,b,y,w", *rows]))


def read(folder, **options):
    return load("rows.csv", DataOptions(**options), folder, quoted=True)


def test_the_weight_is_neither_a_feature_nor_the_default_target(tmp_path):
    write(tmp_path)
    table = read(tmp_path, weight="W", prevalence=0.05).table
    assert [column.name for column in table.schema.columns] == ["a", "b"]
    assert table.weight.tolist() == WEIGHTS
    assert np.average(table.y == table.schema.positive, weights=table.population_weight) == pytest.approx(
        0.05
    )


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 1, -2, *WEIGHTS[3:]], "negative in 1 row of .*line 4"),
        ([1, "", *WEIGHTS[2:]], "missing in 1 row of .*line 3"),
        ([0] * 40, "0 in every row of"),
        ([row % 4 for row in range(40)], "class `yes`"),
        (["heavy"] * 40, "holds text"),
    ],
)
def test_faulty_weights_are_named(tmp_path, weights, message):
    write(tmp_path, weights)
    with pytest.raises(KimbalError, match=message):
        read(tmp_path, weight="w")


def test_a_test_file_has_weights_of_its_own(tmp_path):
    write(tmp_path)
    write(tmp_path, [5] * 20, "later.csv")
    test = load_test("later.csv", DataOptions(weight="w"), tmp_path, read(tmp_path, weight="w"))
    assert test.weight.tolist() == [5] * 20


def test_use_leaves_out_the_other_columns_without_a_note(tmp_path):
    write(tmp_path)
    dataset = read(tmp_path, target="y", use=("B",))
    assert [column.name for column in dataset.table.schema.columns] == ["b"]
    assert not dataset.report.notes


def test_a_method_that_cannot_weigh_rows_is_refused_but_takes_a_prevalence(tmp_path):
    write(tmp_path)
    with pytest.raises(SpecError, match=r"`mine ila` cannot use `weight=`[^^]*\^\^\^\n"):
        prepare_study(SpecText('data "rows.csv"(weight=w) | mine ila', folder=tmp_path))
    study = prepare_study(SpecText('data "rows.csv"(target=y, prevalence=2%) | mine ila', folder=tmp_path))
    assert study.trials[0].setting.table.schema.prevalence == 0.02
