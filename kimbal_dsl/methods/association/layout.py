"""Where things stand in the arrays that the compiled walk works on."""

# Columns of `items`: its column among those searched, the next column's first item, the required columns
# before and up to its own.
COLUMN, NEXT_COLUMN, REQUIRED_BEFORE, REQUIRED_THROUGH = range(4)
# Columns of `levels`. LISTED says that the level's nodes have lists of rows instead of words.
CURSOR, SIZE, PATH, WIDTH, FREE, SPANS, LISTED = range(7)
# Last axis of `nodes`. OFFSET is where the item's rows begin in the arena. The last level is scratch
# space for the current node's choices, which hold their PARENT's place instead of an item.
ITEM, OFFSET, ROWS = range(3)
PARENT = ITEM
# Last axis of `spans`: a run of words whose HELD rows are of one class. While they are being packed
# closer, PLACE is the bit where the first of them will go.
LABEL, BEGIN, END, HELD = range(4)
PLACE = LABEL
# Columns of `kinds`. Many rules have the same figures, which are kept once with a TALLY of those rules.
KIND_LABEL, COUNT, COVERED, LENGTH, TALLY = range(5)
# Places in `state`.
DEPTH, KINDS, WRITTEN, RULES, VISITED, SKIPPED = range(6)
# Which more general rule, of at least a rule's confidence, makes it needless.
NO_RULE, SAME_CLASS, ANY_CLASS = range(3)
# Last axis of `best`.
SHARE, OWNER = range(2)
