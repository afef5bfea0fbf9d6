"""Every sampler, and tables on which samplers tend to fail."""

import numpy as np

from kimbal_dsl.methods.declare import Step
from kimbal_dsl.methods.registry import registry
from tests.tables import random_table, table_of

SAMPLERS = {
    **{name: Step.of("resample", name) for name in registry()["resample"]},
    **{name: Step.of("resample", "kmeans", cluster=name) for name in ("kmedoids", "hierarchical")},
    **{f"ksi {name}": Step.of("resample", "ksi", filter=name) for name in ("inffc", "ef")},
}

AWKWARD = {
    "tiny class": table_of(range(13), [0] * 10 + [1] * 3),
    "no usable cluster": table_of(range(100), (np.arange(100) % 10 == 0) * 1),
    "identical rows": table_of(np.repeat([1, 2, 3], 8), [1] * 4 + [0] * 8),
    "separated": table_of([*range(10), *range(100, 106)], [0] * 10 + [1] * 6),
    "near balance": table_of(range(21), np.arange(21) % 2),
    "one class": table_of(range(20), [1] * 20),
    "all missing": table_of([np.nan] * 30, [0] * 22 + [1] * 8),
    "huge numbers": table_of([-1.7e308, 1.7e308] * 10, [0] * 16 + [1] * 4),
    **{f"random {seed}": random_table(seed) for seed in range(20)},
}
