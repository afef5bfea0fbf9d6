import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("rows", [40, 200, 9000])
def test_no_two_rules_match_the_same_rows(rows, classes):
    rng = np.random.default_rng(rows)
    y = rng.integers(classes, size=rows)
    X = pd.DataFrame({"zone": y * 500.0, "twin": y * 2.0, "x": rng.random(rows)})
    model = kim.estimator("mine boost", random_state=0).fit(X, y)
    matched = [model.rules_.covers(at, X.to_numpy()).tobytes() for at in range(len(model.rules_))]
    assert 0 < len(set(matched)) == len(matched)
    assert (model.predict(X) == y).all()
