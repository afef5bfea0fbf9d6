from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kimbal_dsl.render.chart import Axis


@given(st.lists(st.floats(-1e12, 1e12), max_size=4))
def test_an_axis_holds_its_values(values):
    axis = Axis.from_values("x", [*values, np.nan])
    assert 2 <= len(axis.ticks) <= 9
    assert all(low[0] < high[0] for low, high in pairwise(axis.ticks))
    assert all(-1e-6 <= axis.normalize(value) <= 1 + 1e-6 for value in values)
