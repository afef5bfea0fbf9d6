import json
import re
import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kimbal_dsl.engine import forecast
from kimbal_dsl.engine.executors import local
from kimbal_dsl.engine.executors.scheduler import ExecutorOptions
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.methods.display import risk_text
from kimbal_dsl.plan.study import prepare_study
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.tui import job as jobs
from kimbal_dsl.tui.catalog import EXAMPLES
from kimbal_dsl.tui.job import Job

RULES = "data pima | resample smote | mine car(minsup=5%) | eval gmean, auc cv=3"
SWEEP = "data haberman, pima | mine car(minsup=[20%, 10%, 5%], balance=true) | eval gmean cv=3 | compare"
GRAPH = "data cora | fit wvrn, cotrain, pool | eval accuracy labelled=20%"


def started(spec):
    return Job.start(prepare_study(SpecText(spec)), Path("out"), ExecutorOptions(1))


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.kim")), ids=lambda path: path.stem)
def test_every_example_is_sound(path):
    assert prepare_study(SpecText.read(path)).fits > 1


async def test_the_start_screen_lists_runs_and_reopens(dashboard):
    Path("mine.kim").write_text("data iris | fit tree | eval accuracy cv=2")
    async with dashboard() as user:
        await user.sees("mine.kim", "Examples", "scorecard", "eval accuracy cv=2")
        await user.press("r")
        await user.sees("100%", "done in")
        await user.press("escape")
        await user.sees("✓ mine-")
        await user.press("end")
        await user.sees("accuracy 0.9")
        await user.press("enter")
        await user.sees("1 Progress", "3/3 fits")
        await user.press("question_mark")
        await user.sees("finished folds are kept")


async def test_a_finished_run_opens_as_it_looked_live(dashboard):
    async with dashboard(started(RULES)) as live:
        await live.sees("100%", "done in", "✓ eval", "decides")
        async with dashboard(Job.from_folder(Path("out"))) as user:
            await user.until(lambda: user.screen == live.screen)


async def test_a_long_run_says_so_before_its_first_fit_ends(dashboard, monkeypatch):
    perform, held = local.run_tasks, threading.Event()
    monkeypatch.setattr(local, "run_tasks", lambda *arguments: held.wait(30) and perform(*arguments))
    monkeypatch.setattr(forecast, "_MIN_OBSERVED_SECONDS", 0)
    job = started("data pima | fit nb | eval auc runs=50")
    try:
        async with dashboard(job) as user:
            await user.sees("This run will take at least", "runs=1")
            job.cancel()
            held.set()
    finally:
        held.set()
        job.wait()


async def test_scores_fill_in_and_cancelling_keeps_the_folds(dashboard, monkeypatch):
    perform, held, calls = local.run_tasks, threading.Event(), []

    def slowly(workload, tasks):
        calls.append(tasks)
        held.wait(0.3 * (len(calls) > 1))
        return perform(workload, tasks)

    monkeypatch.setattr(local, "run_tasks", slowly)
    async with dashboard(started("data iris | fit tree | eval accuracy runs=3000")) as user:
        await user.sees("Scores so far", " left", "● eval")
        await user.until(lambda: re.search(r"fit tree +[01]\.\d{3}", user.screen))
        await user.press("c")
        await user.sees("■ cancelled", "r Resume")
        kept = RunFolder(Path("out")).record.results[0].folds_done
        assert 0 < kept < 30_000
        await user.press("r")
        await user.sees(f"already held {kept + 1:,} fits")


async def test_a_failed_expectation_is_shown(dashboard):
    Path("t.csv").write_text("x,y\n" + "1,a\n2,b\n" * 10)
    spec = 'data "t.csv" | mine car | eval gmean cv=2 | expect gmean < 0.5'
    async with dashboard(started(spec), size=(120, 36)) as user:
        await user.sees("ended with failures", "100%", "✗ expect gmean < 0.5", "does not hold")


async def test_a_failed_pipeline_marks_its_stage(dashboard):
    spec = "data german | mine car(minsup=1%, maxlen=9, limit=1000) | eval gmean cv=2"
    async with dashboard(started(spec)) as user:
        await user.sees("ended with failures", "✓ discretize", "✗ mine car", "○ vote first", "1 failure")


async def test_a_run_that_breaks_is_a_message(dashboard, monkeypatch):
    monkeypatch.setattr(jobs, "run_study", lambda *_: 1 / 0)
    async with dashboard() as user:
        await user.sees("Examples")
        await user.press("r")
        await user.sees("stopped by an error", "ZeroDivisionError")


async def test_results_sort_and_plot(dashboard, finished):
    folder = finished(SWEEP)
    record = RunFolder(folder).record
    best = max(record.results, key=lambda result: result.metrics["gmean"].mean)
    score = best.metrics["gmean"]
    async with dashboard(Job.from_folder(folder)) as user:
        await user.press("2")
        await user.sees("↑ gmean", "minsup →", record.comparisons[0].verdict.sentence[:40])
        await user.click("gmean  ")
        await user.until(
            lambda: f"{score.mean:.3f} [{score.low:.3f}, {score.high:.3f}]" in user.screen.splitlines()[4]
        )
        await user.press("v")
        await user.sees("rank", "baseline")
        await user.press("v")
        await user.until(lambda: re.search(r" +".join(map(str, best.confusion[0])), user.screen))
        await user.press("v")
        await user.sees("true positive rate", "chance")
        await user.click("precision-recall")
        await user.sees("↑ precision")
        await user.press("z")
        await user.until(lambda: "1 Progress" not in user.screen and "↑ precision" in user.screen)
        await user.press("escape")
        await user.sees("1 Progress")


async def test_rules_sort_filter_and_show_their_rows(dashboard, finished):
    folder = RunFolder(finished(RULES))
    frame = folder.model(folder.record.results[0]).model.rule_table().to_frame()
    found = frame[frame.conditions.str.contains("glucose >") & (frame.lift > 1.5)]
    found = found[found["class"] == "tested_positive"]
    top = found.sort_values("count", ascending=False, kind="stable").iloc[0]
    data = pd.read_csv(Path(jobs.__file__).parents[1] / "io" / "samples" / "pima.csv")
    covered = data.query(top.conditions)
    async with dashboard(Job.from_folder(folder.path)) as user:
        await user.press("3")
        await user.sees(f"{len(frame):,} rules", f"{frame.conditions[0]} →"[:60])
        await user.sees("held out")
        await user.press("end")
        await user.sees(frame.conditions.iloc[-1][:60])
        await user.press("slash")
        user.app.focused.value = "glucose > lift>1.5"
        await user.press("enter", "f", "s", "s", "s")
        await user.sees(f"{len(found)} of {len(frame):,}, for tested_positive", f"{top.conditions} →")
        await user.press("enter")
        await user.sees(f"Rule {top.name + 1} covers {len(covered)} rows")
        assert re.search(rf"▌ *{covered.index[0] + 1} ", user.screen)
        await user.press("escape", "escape")
        await user.until(lambda: "for tested_positive" not in user.screen and "conditions" in user.screen)


async def test_a_boosted_model_shows_as_its_scorecard(dashboard, finished):
    async with dashboard(Job.from_folder(finished("data pima | mine boost"))) as user:
        await user.press("3")
        await user.sees("Scorecard of", "points", "Predict tested_positive from a total")
        await user.press("v")
        await user.sees("tested_positive  ", "prediction")
        await user.press("escape", "enter")
        await user.sees("confidence", "Rule 1 covers")


async def test_every_rule_and_every_band_of_a_scorecard_fits_a_small_screen(dashboard, finished):
    job = Job.from_folder(finished("data pima | mine boost"))
    pipeline = job.folder.model(job.folder.record.results[0])
    card = pipeline.model.card(pipeline.calibrate)
    async with dashboard(job) as user:
        await user.press("3")
        await user.sees("Predict tested_positive", card.rules[-1].conditions[:20])
        assert re.search("total +" + " +".join(str(band.low) for band in card.bands), user.screen)
        assert re.search("risk +" + " +".join(risk_text(band.low_risk) for band in card.bands), user.screen)
        await user.press("v")
        await user.sees("prediction", f"{card.bands[-1].low} to {card.bands[-1].high}")
        await user.press("escape")
        await user.until(lambda: "prediction" not in user.screen and "Predict tested" in user.screen)


async def test_a_tree_shows_as_its_leaves(dashboard, finished):
    async with dashboard(Job.from_folder(finished("data pima | fit tree"))) as user:
        await user.press("3")
        await user.sees("one for each leaf", "glucose <= 127.5 and", "confidence")
        await user.press("enter")
        await user.sees("Rule 1 covers")


async def test_every_mean_shows_on_a_small_screen(dashboard, finished):
    job = Job.from_folder(finished("data pima | fit tree, nb | eval gmean, auc, recall, precision cv=3"))
    async with dashboard(job) as user:
        await user.press("2")
        for result in job.folder.record.results:
            await user.sees(*(f"{estimate.mean:.3f}" for estimate in result.metrics.values()))
        await user.press("V")
        await user.sees(f"{job.folder.record.results[0].metrics['precision'].high:.3f}")
        assert "precision" in next(row for row in user.screen.splitlines() if "pipeline" in row)


async def test_data_before_and_after_resampling(dashboard, finished):
    async with dashboard(Job.from_folder(finished(RULES))) as user:
        await user.press("4")
        await user.sees("tested_positive, synthetic", "+++")
        assert re.search(r"tested_positive +268 .* 500 ", user.screen)
        await user.press("v")
        await user.sees("768 rows, 8 columns")


async def test_linked_data(dashboard, finished):
    async with dashboard(Job.from_folder(finished(GRAPH))) as user:
        await user.press("4")
        await user.sees("neighbours by direct links")
        await user.press("slash", *"31336", "enter")
        await user.sees("5 neighbours", "686532")
        await user.press("enter", "enter")
        await user.until(lambda: re.search(r"▌31349 ", user.screen) and " 31336 " in user.screen)
        await user.press("right_square_bracket")
        await user.sees("right so far", "round →")
        await user.press("right_square_bracket")
        await user.sees("trusts each expert")


async def test_names_stay_text(dashboard):
    names = ["dose [mg]", "speed [/h]", "[b]x\x1b[31m\x07"]
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 9, (60, 3)), columns=names)
    frame["[@click=app.quit]y"] = np.where(frame.sum(axis=1) > 13, "[/]\x1b]0;hi\x07", "[red]no")
    frame.to_csv("[b]t\x1b.csv", index=False)
    spec = 'data "[b]t\x1b.csv" | resample smote | mine car, boost | eval gmean cv=2 | compare'
    seen = ""
    async with dashboard(started(spec), size=(120, 36)) as user:
        await user.sees("done in")
        for key, text in [("1", "dose [mg]"), ("2", "true \\"), ("v", "true \\"), ("v", "positive rate"),
                          ("3", "covers"), ("f", ", for ["), ("right_square_bracket", "Scorecard"),
                          ("4", "synthetic"), ("e", "ready to run")]:  # fmt: skip
            await user.press(key)
            await user.sees(text)
            seen += user.screen
    assert all(
        name in seen for name in ["dose [mg]", "speed [/h]", "[b]x�[31m�", "[red]no", "[@click=app.quit]y"]
    )
    assert not re.search("[\x00-\x09\x0b-\x1f]", seen)


async def test_a_damaged_folder_is_a_message(dashboard, finished):
    shutil.copytree(finished(RULES), "hurt")
    shutil.copytree("hurt", "worse")
    Path("worse/run.json").write_text(json.dumps({"kimbal_run_format": 1}))
    for path in [*Path("hurt").rglob("*.kimbal"), *Path("hurt").rglob("*.parquet")]:
        path.write_bytes(path.read_bytes()[:100])
    async with dashboard() as user:
        await user.click("✗ worse")
        await user.sees("damaged")
        await user.click("✓ hurt", times=2)
        await user.sees("1 Progress")
        for keys in (["2", "v"], ["3"], ["4"]):
            await user.press(*keys)
            await user.sees("✗ `hurt/")


async def test_every_tab_survives_any_size(dashboard, finished):
    async with dashboard(Job.from_folder(finished(SWEEP))) as user:
        for tab, text in zip("1234", ["Plan", "↑ gmean", "matching", "component"], strict=True):
            await user.press(tab)
            for size in [(20, 6), (160, 50)]:
                await user.pilot.resize_terminal(*size)
            await user.sees(text, "q Quit")


async def test_without_colour_the_cursor_still_shows(dashboard, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with dashboard() as user:
        await user.sees("Examples")
        await user.press("down")
        marked = [part.text for strip in user.strips for part in strip if part.style.underline]
        assert "".join(marked).strip() == "scorecard"


async def test_themes(dashboard, monkeypatch):
    monkeypatch.setenv("KIMBAL_THEME", "light")
    async with dashboard() as user:
        await user.sees("Examples")
        assert user.app.screen.styles.background.brightness > 0.9
        await user.press("t")
        await user.until(lambda: user.app.screen.styles.background.brightness < 0.2)
