"""The engines that the SQL tests run on hold what they are given."""

from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa


def test_each_type_is_stored_as_declared(database):
    columns = {
        'a "b" `c` %s ?': ["it's \\N Ünï", None],
        "narrow": pa.array([0.3, None], pa.float32()),
        "wide": [0.1 + 0.2, None],
        "exact": [Decimal("0.30"), None],
        "flag": [True, None],
        "day": [date(2024, 3, 31), None],
        "moment": [datetime(2024, 3, 31, 8, 30), None],
        "level": pa.array(["low", None]).dictionary_encode(),
    }
    database.load(columns)
    full = database.query(f"SELECT * FROM data WHERE narrow = {float(np.float32(0.3))!r}e0 AND flag")
    assert list(full) == list(columns)
    assert [str(full.iloc[0, position]) for position in (0, 2, 5, 6, 7)] == [
        "it's \\N Ünï",
        "0.30000000000000004",
        "2024-03-31",
        "2024-03-31 08:30:00",
        "low",
    ]
    assert float(full.exact[0]) == 0.3
    assert database.query("SELECT * FROM data WHERE flag IS NULL").isna().to_numpy().tolist() == [[True] * 8]
