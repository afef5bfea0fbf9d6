import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim


@pytest.mark.parametrize(("option", "scored"), [("", range(60, 160)), ("copies=false", range(160))])
def test_a_test_files_copies_of_training_rows_are_not_scored(tmp_path, option, scored):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc")).assign(y=rng.random(300) < 0.3)
    frame[:200].to_csv(tmp_path / "old.csv", index=False)
    frame[140:].to_csv(tmp_path / "new.csv", index=False)
    run = kim.run(f'data "{tmp_path}/old.csv" | fit nb | eval auc test="{tmp_path}/new.csv" {option}')
    rows = run.predictions["row"]
    assert len(rows) == len(scored) and rows.max() == 160
