"""Field indices of the integer arrays that the Eclat kernel works on, each of which stands for a struct."""

# `item_info`: a row for each item.
COLUMN = 0  # Its column's rank among the columns searched.
NEXT_COLUMN = 1  # The first item of the next column.
REQUIRED_BEFORE = 2  # How many required columns come before its own.
REQUIRED_THROUGH = 3  # The same, counting its own.
N_ITEM_FIELDS = 4

# `stack`: a row for each depth of the search.
CURSOR = 0  # The next sibling to expand.
N_SIBLINGS = 1
PATH_ITEM = 2  # The item of the sibling being expanded.
N_WORDS = 3  # The length of each sibling's bitset.
FREE = 4  # The first unused word of the arena.
N_SPANS = 5
USES_LISTS = 6  # 1 if the siblings' tidsets are occurrence lists, 0 if bitsets.
N_STACK_FIELDS = 7

# `nodes`: by depth and sibling. The last depth is scratch space for the current node's candidates.
ITEM = 0
SIBLING = ITEM  # A candidate has its position among the siblings instead of an item.
OFFSET = 1  # Where its tidset begins in the arena.
SUPPORT = 2  # How many rows contain the itemset.
N_NODE_FIELDS = 3

# `spans`: by depth and span. A span is a run of words, or of list entries, whose rows are of one class.
LABEL = 0
TARGET_BIT = LABEL  # During a projection, the bit that the span's first row moves to.
BEGIN = 1
END = 2
N_ROWS = 3
N_SPAN_FIELDS = 4

# `stats`: a row for each combination of rule statistics, which many rules share.
RULE_LABEL = 0
COUNT = 1  # Rows that match the conditions and have the class.
COVERED = 2  # Rows that match the conditions.
LENGTH = 3
N_RULES = 4  # Rules that share this row.
N_STATS_FIELDS = 5

# `state`: what one call of the kernel hands to the next.
DEPTH = 0
N_STATS = 1  # Rows of `stats` in use.
N_WRITTEN = 2  # Entries of `stream` in use.
N_FOUND = 3  # Rules found, written or not.
N_VISITED = 4  # Frequent itemsets met.
N_SKIPPED = 5  # An upper bound on the frequent itemsets in skipped branches.
N_STATE_FIELDS = 6

# `best`: by depth and sibling, the most confident rule known among the node's own and more general ones.
BEST_CONFIDENCE = 0
BEST_LABEL = 1
N_BEST_FIELDS = 2

# Pruning modes, weakest first: which more general rule, of at least its confidence, makes a rule redundant.
PRUNE_NONE = 0
PRUNE_SAME_CLASS = 1
PRUNE_ANY_CLASS = 2
