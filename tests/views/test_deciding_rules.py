from collections import Counter

import numpy as np
import pandas as pd

import kimbal_dsl as kim
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.views.model import ModelView


def test_the_first_rules_shown_are_those_that_decide_the_most_real_rows(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.choice(["a", "b"], (400, 7)), columns=list("pqrstuv"))
    frame["y"] = np.where((frame.p == "a") & (frame.q == "a") & (rng.random(400) < 0.8), "ill", "well")
    kim.run("resample oversample | mine car(minsup=2%)", frame, out=tmp_path / "run", jobs=1)
    folder = RunFolder(tmp_path / "run")
    view = ModelView.load(folder, folder.record.results[0])
    tests = [[test.split(" = ") for test in text.split(" and ")] for text in view.rules.conditions_texts()]
    firsts = [
        next(i for i, rule in enumerate(tests) if all(row[column] == value for column, value in rule))
        for row in frame.to_dict("records")
    ]
    decided, classes = Counter(firsts), [view.rules.schema.classes[label] for label in view.rules.label]
    grid = view.first_rules_grid(view.first_rules(2))
    assert {row[2] for row in grid.rows} == {"ill", "well"}
    for number, _, name, *_, rows, right in grid.rows:
        rule = int(number) - 1
        assert int(rows) == decided[rule] == max(n for i, n in decided.items() if classes[i] == name)
        assert right == f"{(frame.y[np.array(firsts) == rule] == name).mean():.1%}"
    assert f"400 rows need {len(decided)} rules" in grid.note
