"""What the search writes: a small record for each rule, and the paths and statistics that rules share."""

from typing import NamedTuple

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.rules.intrinsics import prefetch

# An array has room for this many entries at first, so that a small search allocates little.
_FIRST_CAPACITY = 1 << 13
_GROWTH = 4
U = np.uint64  # Numba checks a signed index for wrap-around, and an unsigned one not.


class FoundRules(NamedTuple):
    """RULE records, with the STATS records and the `paths` that they point to.

    `paths` holds the rising conditions of each node that gave a rule, with a -1 on either side.
    """

    rules: np.ndarray
    stats: np.ndarray
    paths: np.ndarray


def with_room(array: np.ndarray, n_used: int, room: int) -> np.ndarray:
    """The array, or a longer one with the same first `n_used` entries if fewer than `room` follow them."""
    if n_used + room <= len(array):
        return array
    longer = np.empty(max(_GROWTH * n_used, _FIRST_CAPACITY) + room, array.dtype)
    longer[:n_used].view(np.uint8)[:] = array[:n_used].view(np.uint8)  # Records would be copied by field.
    return longer


@kernel(allocates=False, no_cpython_wrapper=True)
def share_stats(
    rules: np.ndarray, own: np.ndarray, cache: np.ndarray, stats: np.ndarray, n_stats: int
) -> int:
    """Point each rule to a record of `stats` that equals its `own`, and return how many are then in use.

    `cache` is a direct-mapped hash table of records, whose length is a power of two. Each has its row of
    `stats` as its `group`. A collision only costs one more row.
    """
    for k in range(len(rules)):
        new = own[k]
        key = new.count * 40503 + new.covered * 2731 + new.label * 613 + new.length * 97
        new.group = key & (len(cache) - 1)
        prefetch(cache, U(new.group))
        prefetch(cache, U(new.group + 1))  # A record may lie across two cache lines.
    for k in range(len(rules)):
        new, old = own[k], cache[U(own[k].group)]
        differences = (old.count ^ new.count) | (old.covered ^ new.covered) | (old.label ^ new.label)
        if differences | (old.length ^ new.length) or old.confidence != new.confidence:
            cache[U(new.group)] = stats[U(n_stats)] = new
            old.group, n_stats = n_stats, n_stats + 1
        rules[k].code += 2 * old.group
        stats[U(old.group)].n_rules += 1
    return n_stats
