"""Non-redundant rules: those that no earlier, more general rule subsumes.

The rules that stay are kept in a trie, stored as an open-addressing hash table: a node is a slot, whose key
encodes its parent and its condition.
"""

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, Conditions
from kimbal_dsl.rules.table import RuleTable

# The first trie is sized by the number of items, roughly between these. Half full, it is rebuilt larger.
_MIN_SLOTS = 1 << 14
_MAX_FIRST_SLOTS = 1 << 18
# Rules in one call of the kernel, which Ctrl-C has to wait for.
_RULES_PER_CALL = 1 << 16
# For Fibonacci hashing: 2**64 over the golden ratio, without its top bit so that it fits an int64.
_HASH_MULTIPLIER = 0x1E3779B97F4A7C15
U = np.uint64  # Numba checks a signed index for wrap-around, and an unsigned one not.


def non_redundant_rules(rules: RuleTable) -> np.ndarray:
    """Positions of the rules whose conditions do not imply all those of an earlier rule.

    Conditions must be in column and value order, and so must each rule's.
    """
    low, high = _implied_ranges(rules.conditions)
    kept, done = np.ones(len(rules), np.bool_), 0
    scratch = np.empty((3, len(rules.conditions) + 2), np.int64)
    slots = max(_MIN_SLOTS, 1 << min(2 * len(rules.items), _MAX_FIRST_SLOTS).bit_length())
    while done < len(rules):
        raise_if_cancelled()
        keys, is_terminal = np.zeros(slots, np.int64), np.zeros(slots + 1, np.bool_)
        rule, free_slots = 0, slots // 2
        while rule < len(rules) and free_slots >= 0:
            stop = min(rule + _RULES_PER_CALL, len(rules))
            rule, free_slots = _filter_rules(
                rules.starts, rules.items, low, high, rule, stop, free_slots, keys, is_terminal, kept, scratch
            )
        done, slots = rule, slots * 4
    return kept.nonzero()[0]


def _implied_ranges(conditions: Conditions) -> tuple[np.ndarray, np.ndarray]:
    """For each condition, the range `low:high` of those that it implies, as `x > 6` does `x > 5`."""
    group, index = conditions.column.astype(np.int64) * 8 + conditions.operator, np.arange(len(conditions))
    begins = np.diff(group, prepend=-1) != 0
    run, edges = begins.cumsum() - 1, np.append(begins.nonzero()[0], len(group))
    low = np.where(conditions.operator == ABOVE, edges[run], index)
    return low, np.where(conditions.operator == AT_MOST, edges[run + 1], index + 1)


@kernel(allocates=False)
def _find_slot(keys: np.ndarray, key: int) -> int:
    """Linear probing: the slot of this key, or else the empty one that it would take."""
    slot = (key * _HASH_MULTIPLIER >> 32) & (len(keys) - 1)
    while keys[U(slot)] != 0 and keys[U(slot)] != key:
        slot = (slot + 1) & (len(keys) - 1)
    return slot


@kernel(allocates=False)
def _filter_rules(
    starts: np.ndarray,
    items: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    first: int,
    stop: int,
    free_slots: int,
    keys: np.ndarray,
    is_terminal: np.ndarray,
    kept: np.ndarray,
    scratch: np.ndarray,
) -> tuple[int, int]:
    """Clear `kept` for each rule from `first` to `stop` that the trie subsumes, and insert the others.

    A rule is subsumed if a path of conditions that it implies ends at a terminal node. The root is
    `len(keys)`. Returns the next rule and the free slots, which are -1 if the trie is full.
    """
    implied, nodes, cursors, width = scratch[0], scratch[1], scratch[2], len(low)
    for rule in range(first, stop):
        if not kept[rule]:
            continue
        size = 0
        for k in range(starts[rule], starts[rule + 1]):
            for item in range(max(low[items[k]], implied[size - 1] + 1 if size else 0), high[items[k]]):
                implied[size], size = item, size + 1
        depth, nodes[0], cursors[0] = 0, len(keys), 0
        while depth >= 0 and not is_terminal[U(nodes[U(depth)])]:
            k = cursors[U(depth)]
            if k == size:
                depth -= 1
                continue
            cursors[U(depth)] = k + 1
            slot = _find_slot(keys, nodes[U(depth)] * width + implied[U(k)] + 1)
            if keys[U(slot)]:
                depth += 1
                nodes[U(depth)], cursors[U(depth)] = slot, k + 1
        if depth >= 0:
            kept[rule] = False
            continue
        if free_slots < starts[rule + 1] - starts[rule]:
            return rule, -1
        node = len(keys)
        for k in range(starts[rule], starts[rule + 1]):
            key = node * width + items[k] + 1
            node = _find_slot(keys, key)
            free_slots, keys[node] = free_slots - (keys[node] == 0), key
        is_terminal[node] = True
    return stop, free_slots
