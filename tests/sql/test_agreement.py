"""`kimbal predict`, the estimator and SQL give each row the class of its clean values, or refuse.

To try other scenarios, set KIMBAL_TEST_SEEDS to a range such as `100:400`.
"""

import csv
import io
import json
import os
import re
from contextlib import redirect_stderr, redirect_stdout

import pyarrow as pa
import pytest

import kimbal_dsl as kim
from kimbal_dsl.cli.main import execute
from tests.sql.scenarios import NEW_ROWS, TARGET, draw_scenario
from tests.sql.storage import MISSING_CODE, TEXT, write_file

SEEDS = range(*map(int, os.environ.get("KIMBAL_TEST_SEEDS", "0:42").split(":")))
# Their SQL is long, or of a form that is tested already. A few, of two classes and of three, must do.
FURTHER_PIPELINES = (
    "fit gbm(leaves=4)",
    "mine cpar(mingain=3)",
    "mine ripper",
    "mine car(minconf=40%, balance=true) | vote logistic",
)
FEW_SEEDS = SEEDS[:: 2 * (len(SEEDS) // 8) + 1]
ROW_KEY = "row_key"

# The estimator gives its notes on how cells were read as warnings.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class RefusalError(Exception):
    """A route gave no classes, and said so."""


def run_command(*words):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = execute([str(word) for word in words])
    if status:
        assert "error" in err.getvalue().lower() and "Traceback" not in err.getvalue(), err.getvalue()
        raise RefusalError(err.getvalue())
    return out.getvalue()


def data_stage(scenario, path):
    """The `data` stage, with the parameters that say what the file cannot."""
    features, layout = scenario.features, scenario.training
    is_ordered = {name: layout.ending == ".parquet" and layout.forms[name] == "ordered" for name in features}
    parameters = {
        "keep": [name for name in features if features[name].kind == "date"],
        "categorical": [name for name in features if features[name].kind == "code"],
        "missing": [f"{name}: {MISSING_CODE}" for name in features if layout.missing[name] == "code"],
        "ordered": [
            f"{name}: {' < '.join(feature.levels)}"
            for name, feature in features.items()
            if feature.kind == "ordinal" and not is_ordered[name]
        ],
    }
    given = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in parameters.items() if value]
    return f'data "{path}"({", ".join([f"target={TARGET}", *given])})'


def train(scenario, folder):
    """The run folder of a model trained on the stored rows. Training is never refused."""
    layout = scenario.training
    path = folder / f"train{layout.ending}"
    table = scenario.table(layout, scenario.training_rows).append_column(TARGET, pa.array(scenario.labels))
    write_file(table, path, scenario.decimal_mark(layout))
    run_command("run", "-e", f"{data_stage(scenario, path)} | {scenario.pipeline}", "--out", folder / "run")
    return folder / "run"


def classes_from_predict(scenario, run, layout):
    path = run.with_name(f"new{layout.ending}")
    write_file(scenario.table(layout, scenario.new_rows), path, scenario.decimal_mark(layout))
    return [row["prediction"] for row in csv.DictReader(io.StringIO(run_command("predict", run, path)))]


def classes_from_estimator(scenario, layout):
    model = kim.estimator(scenario.pipeline, random_state=0).fit(scenario.training_frame(), scenario.labels)
    try:
        return list(model.predict(scenario.frame(layout, scenario.new_rows)))
    except kim.KimbalError as error:
        raise RefusalError(str(error)) from error


def classes_from_sql(scenario, sql, layout, database):
    """The table also has a column for each name that the query makes up. A refused row's class is None."""
    table = scenario.table(layout, scenario.new_rows).append_column(ROW_KEY, pa.array(range(NEW_ROWS)))
    names = set(re.findall(r"\bas [\"`]?(\w+)", sql.lower()))
    for name in sorted(names - {name.lower() for name in (*table.column_names, *scenario.features)}):
        table = table.append_column(name, pa.array([1000] * NEW_ROWS))
    database.load(table)
    try:
        answer = database.query(sql).sort_values(ROW_KEY)
    except database.error as error:
        raise RefusalError(str(error)) from error
    classes = answer.loc[:, answer.columns == "prediction"].iloc[:, -1]
    return [label if isinstance(label, str) else None for label in classes]


def conflicts_with_training(scenario, layout, names):
    """Whether one of these columns now has another unit, or another order of day and month."""
    trained = {name: scenario.form(scenario.training, name) for name in scenario.features}
    orders = {form.date_order for form in trained.values()} - {None}
    forms = {name: scenario.form(layout, name) for name in names}
    return any(
        form.unit != trained[name].unit or (form.date_order and orders - {form.date_order})
        for name, form in forms.items()
    )


def sql_may_refuse(scenario, layout):
    """SQL that was exported must read cells that are written as in training, and plain ones.

    Text with a point is not plain where training had decimal commas, as the point could group thousands.
    """
    forms = [
        (scenario.form(scenario.training, name), scenario.form(layout, name)) for name in scenario.tested
    ]
    return any(
        new.unit != old.unit
        or not (new.is_plain or new is old)
        or (old.mark == "," and new.mark == "." and new.type == TEXT)
        for old, new in forms
    )


def judge(scenario, may_refuse, route, *arguments):
    """`agreed`, `refused`, or a sentence on what went wrong."""
    try:
        classes = route(scenario, *arguments)
    except RefusalError as refusal:
        return "refused" if may_refuse else f"refused without cause: {refusal}"
    pairs = enumerate(zip(classes, scenario.expected, strict=True))
    if wrong := [row for row, (found, expected) in pairs if found not in (expected, None)]:
        values = {name: column[wrong[0]] for name, column in scenario.new_rows.items()}
        return f"{len(wrong)} wrong classes, first for {values}"
    if None in classes:
        return "refused" if may_refuse else f"no class for {classes.count(None)} rows"
    return "agreed"


def judge_predict(scenario, run, layout):
    may_refuse = conflicts_with_training(scenario, layout, scenario.tested)
    return judge(scenario, may_refuse, classes_from_predict, run, layout)


def judge_estimator(scenario, layout):
    may_refuse = conflicts_with_training(scenario, layout, scenario.features)
    return judge(scenario, may_refuse, classes_from_estimator, layout)


def judge_sql(scenario, run, layout, database):
    try:
        sql = run_command("export", run, "--to", "sql", "--dialect", database.dialect)
    except RefusalError as refusal:
        names = [name for name in scenario.tested if not scenario.form(scenario.training, name).is_exportable]
        is_named = any(f"`{name}`" in str(refusal) for name in names)
        return "refused" if is_named else f"export refused without cause: {refusal}"
    may_refuse = sql_may_refuse(scenario, layout)
    return judge(scenario, may_refuse, classes_from_sql, sql, layout, database)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Each scenario, with its run folder."""
    scenarios = [
        *map(draw_scenario, SEEDS),
        *(draw_scenario(seed, pipeline) for pipeline in FURTHER_PIPELINES for seed in FEW_SEEDS),
    ]
    return [(scenario, train(scenario, tmp_path_factory.mktemp("agreement"))) for scenario in scenarios]


def assert_agreement(runs, judge_layout, max_refused_share):
    verdicts = [
        (judge_layout(scenario, run, layout), scenario.describe(layout))
        for scenario, run in runs
        for layout in scenario.scoring
    ]
    faults = [f"{verdict}\n  in {case}" for verdict, case in verdicts if verdict not in ("agreed", "refused")]
    assert not faults, "\n".join(faults)
    assert sum(verdict == "refused" for verdict, _ in verdicts) <= max_refused_share * len(verdicts)


def test_predict_agrees_with_the_clean_values(runs):
    # Agreement says little unless models tell rows apart, and rows sit on thresholds.
    assert sum(len(set(scenario.expected)) > 1 for scenario, _ in runs) > 0.9 * len(runs)
    assert sum(scenario.on_threshold for scenario, _ in runs) > 0.1 * NEW_ROWS * len(runs)
    assert_agreement(runs, judge_predict, max_refused_share=0.1)


def test_the_estimator_agrees_with_the_clean_values(runs):
    assert_agreement(runs, lambda scenario, _, layout: judge_estimator(scenario, layout), 0.1)


def test_sql_agrees_with_the_clean_values(database, runs):
    # Refusals are commoner here: SQL cannot read a notation that training lacked.
    assert_agreement(runs, lambda *case: judge_sql(*case, database), max_refused_share=0.35)
