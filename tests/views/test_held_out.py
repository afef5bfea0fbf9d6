import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.views.held_out import estimate_held_out


def figures(spec, frame, path):
    kim.run(spec, frame, out=path / "run", jobs=1)
    folder = RunFolder(path / "run")
    result = folder.record.results[0]
    return folder.model(result).model.rule_table(), estimate_held_out(folder, result)


def noisy(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"z": rng.random(rows), "x": rng.random(rows), "c": rng.choice(list("ab"), rows)})
    return frame.assign(y=np.where((frame["x"] > 0.7) ^ (rng.random(rows) < 0.1), "yes", "no"))


def test_a_rule_that_every_fold_finds_gets_its_own_rows_once_a_run(tmp_path):
    frame = noisy().assign(x=lambda f: np.where(f["x"] > 0.7, "high", "low")).drop(columns="z")
    rules, held = figures("mine car | eval gmean cv=5 runs=2", frame, tmp_path)
    always = held.found == 1
    assert always.sum() >= 4
    assert np.array_equal(held.rows[always], rules.covered[always])
    assert np.allclose(held.confidence[always], rules.confidence[always])


@pytest.mark.parametrize("pipeline", ["mine car", "reduce select | mine car", "mine boost", "mine ila"])
def test_counterparts_are_found_though_thresholds_move(pipeline, tmp_path):
    frame = noisy().assign(y=lambda f: np.where(f["x"] > 0.7, "yes", "no"))
    _, held = figures(f"{pipeline} | eval gmean cv=5", frame, tmp_path)
    assert held.found[0] >= 0.6 and held.confidence[0] > 0.9


def test_the_folds_own_best_rules_do_no_better_than_chance_on_noise(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).choice(list("ab"), (400, 13))).add_prefix("c")
    rules, held = figures("mine car(minsup=2%) | eval gmean cv=5", frame, tmp_path)
    assert rules.confidence[0] > 0.9
    assert int(held.notes[1].split("confidence of ")[1].partition("%")[0]) < 68


def test_a_test_file_measures_every_rule_directly(tmp_path):
    test = noisy(200, 1)
    test.to_csv(tmp_path / "test.csv", index=False)
    rules, held = figures(
        f'mine car | eval gmean test="{(tmp_path / "test.csv").as_posix()}"', noisy(), tmp_path
    )
    matched = test.query(rules.conditions_text(0).replace("c = a", "c == 'a'").replace("c = b", "c == 'b'"))
    assert held.rows[0] == len(matched)
    assert held.confidence[0] == (matched["y"] == rules.schema.classes[rules.label[0]]).mean()


@pytest.mark.parametrize("spec", ["mine car", "reduce pca | mine car | eval gmean cv=3"])
def test_there_are_no_figures_without_folds_that_share_the_columns(spec, tmp_path):
    assert figures(spec, noisy(), tmp_path)[1] is None
