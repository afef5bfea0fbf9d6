"""The records that the Eclat kernel works on, as NumPy structured types."""

import numpy as np


def _record(**fields: type) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


ITEM = _record(
    condition=np.int32,  # Its position among the miner's conditions.
    column=np.int32,  # Its column's rank among the columns searched.
    next_column=np.int32,  # The first item of the next column.
    required_before=np.int32,  # How many required columns come before its own.
    required_through=np.int32,  # The same, counting its own.
)

# One depth of the search: the siblings that extend the path so far.
FRAME = _record(
    cursor=np.int64,  # The next sibling to expand, in `nodes`.
    end=np.int64,  # Where the siblings end in `nodes`.
    item=np.int64,  # The item of the sibling being expanded.
    mask=np.int64,  # Where the path's bitset begins in the arena.
    support=np.int64,  # How many rows the path has.
    width=np.int64,  # The words in each bitset.
    free=np.int64,  # The first unused word of the arena.
    n_spans=np.int64,
    uses_lists=np.bool_,  # Whether the siblings' tidsets are occurrence lists, and not bitsets.
)

# A frequent itemset: the path and one more item.
NODE = _record(
    offset=np.int64,  # Where the item's tidset begins in the arena.
    best_confidence=np.float64,  # Of the best rule known among the node's own and more general ones.
    best_label=np.int32,
    item=np.int32,
    support=np.int32,  # How many rows contain the itemset.
    position=np.int32,  # Its place in `counts`. A candidate has here the length of its list.
)

# A run of words, or of list entries, whose rows are of one class.
SPAN = _record(
    label=np.int64,
    begin=np.int64,
    end=np.int64,
    n_rows=np.int64,
)

# A rule that was found: a path, which its siblings share, and one more condition.
RULE = _record(
    code=np.uint32,  # Twice its row of `stats`, plus 1 unless a more general rule is known to outrank it.
    path=np.uint32,  # Where its other conditions begin in `paths`.
    condition=np.int32,
)

# A combination of rule statistics, which many rules share.
STATS = _record(
    confidence=np.float64,
    label=np.int32,
    count=np.int32,  # Rows that match the conditions and have the class.
    covered=np.int32,  # Rows that match the conditions.
    length=np.int32,
    n_rules=np.int32,  # Rules that share this record.
    group=np.int32,  # Ranking sets it: the rank of the records that tie with this one.
)

# What one call of the kernel hands to the next.
STATE = _record(
    depth=np.int64,
    n_rules=np.int64,  # Records of `rules` in use.
    n_stats=np.int64,  # Records of `stats` in use.
    paths_end=np.int64,  # Entries of `paths` in use.
    n_found=np.int64,  # Rules found, written or not.
    n_visited=np.int64,  # Frequent itemsets met.
    n_skipped=np.int64,  # An upper bound on the frequent itemsets in skipped branches.
)

# The arena begins with a bitset of all ones: the mask wherever the bitsets hold the path's rows alone.
# It has the padding bits too, so it may be counted with but not projected on.
FULL_MASK = 0

# Pruning modes, weakest first: which more general rule, of at least its confidence, makes a rule redundant.
PRUNE_NONE = 0
PRUNE_SAME_CLASS = 1
PRUNE_ANY_CLASS = 2
