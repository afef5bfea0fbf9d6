"""Eclat for class association rules: a resumable depth-first search that intersects tidsets.

An item is one condition, and an itemset has at most one item of each column. Its tidset is the rows that
contain it: a bitset, or an occurrence list while it is sparse. Rows are sorted by class, so a tidset splits
into spans that give the support in each class.

Items are numbered column by column, and rules of one length come out in item order. Item 0 is in every row
and stands for the empty itemset. Depth d holds siblings: the frequent extensions of the path's first d - 1
items. The search is one function because each further kernel adds to the first run's compile time.
"""

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.association.layout import (
    BEGIN,
    BEST_CONFIDENCE,
    BEST_LABEL,
    COLUMN,
    COUNT,
    COVERED,
    CURSOR,
    DEPTH,
    END,
    FREE,
    ITEM,
    LABEL,
    LENGTH,
    N_FOUND,
    N_ROWS,
    N_RULES,
    N_SIBLINGS,
    N_SKIPPED,
    N_SPANS,
    N_STATS,
    N_VISITED,
    N_WORDS,
    N_WRITTEN,
    NEXT_COLUMN,
    OFFSET,
    PATH_ITEM,
    PRUNE_NONE,
    PRUNE_SAME_CLASS,
    REQUIRED_BEFORE,
    REQUIRED_THROUGH,
    RULE_LABEL,
    SIBLING,
    SUPPORT,
    USES_LISTS,
)
from kimbal_dsl.methods.association.occurrence_lists import (
    OccurrenceLists,
    bisect_entries,
    bisect_siblings,
    bitsets_are_cheaper,
    collect_frequent,
    deliver_occurrences,
    lists_to_bitsets,
)
from kimbal_dsl.methods.association.projection import pack_spans, plan_projection, project_bitsets
from kimbal_dsl.rules.intrinsics import SIMD_WORDS, popcount_and

# Roughly the words read in one call: a few hundredths of a second, since Ctrl-C waits for the kernel.
_WORK_PER_CALL = 100_000_000
# Caps the estimate of skipped itemsets, which grows exponentially, so that it fits an int64.
_MAX_SKIPPED = 1e15
U = np.uint64  # Numba checks a signed index for wrap-around, and an unsigned one not.


@kernel(allocates=False)
def eclat(
    item_info: np.ndarray,
    min_counts: np.ndarray,
    class_weights: np.ndarray,
    minconf: float,
    maxlen: int,
    n_required: int,
    pruning: int,
    skip_branches: bool,
    pool_classes: bool,
    max_overlap: int,
    min_count: int,
    max_rules: int,
    arena: np.ndarray,
    stack: np.ndarray,
    nodes: np.ndarray,
    best: np.ndarray,
    spans: np.ndarray,
    moves: np.ndarray | None,
    lists: OccurrenceLists | None,
    state: np.ndarray,
    stats_cache: np.ndarray,
    stats: np.ndarray,
    confidence: np.ndarray,
    stream: np.ndarray,
) -> None:
    """Search until done (DEPTH is -1), the output is nearly full, or for `_WORK_PER_CALL`.

    `layout.py` names the fields of the arrays. Settings:
    - `min_counts`, `class_weights`: (n_classes + 1,). The last entry is for the pooled class: with
      `pool_classes`, the classes too rare at a node to give a rule are counted as one. `min_count` is the
      smallest of `min_counts`.
    - `max_rules`: it also stops once it has found more.
    - `n_required`: how many columns every rule must test.
    - `pruning`: a PRUNE_ mode. Redundant rules are counted but not written. With `skip_branches`, a branch
      that holds no others is not entered, and its size is only bounded.
    - `max_overlap`: the most items of one column that a row contains.

    Search state, kept between calls:
    - `arena`: uint64 words: a mask for each depth, which is the path's tidset, then the siblings' tidsets.
    - `stack`: (n_depths, fields). `nodes`, `best` and `spans` have a list of records for each depth.
    - `moves` turns on the projection of bitsets, and `lists` occurrence deliver. Where one is None, its
      branches are not even compiled.

    Output:
    - `stats` (n, fields) and `confidence` (n,): rule statistics, shared through `stats_cache`, a
      direct-mapped hash table whose length is a power of two.
    - `stream`: the rules, prefix-coded. Each is twice its row of `stats`, plus 1 unless a more general rule
      is known to outrank it; then the length of the prefix that it shares with the last rule; then its other
      items, counted from 0.
    """
    depth, work = state[DEPTH], 0
    n_stats = n_written = prefix_length = state[N_WRITTEN]
    pooled_label, stride, candidates = len(min_counts) - 1, stack[0, N_WORDS], nodes[len(nodes) - 1]
    while depth >= 0 and work < _WORK_PER_CALL and state[N_FOUND] <= max_rules:
        # Take the next sibling as the node. The last one has no later sibling to combine with.
        cursor, n_siblings, siblings = stack[depth, CURSOR], stack[depth, N_SIBLINGS], nodes[depth]
        if cursor >= n_siblings - 1 or (depth == 0 and cursor > 0):
            depth -= 1
            continue
        if n_stats + n_siblings > len(stats) or n_written + 3 * n_siblings + depth > len(stream):
            break
        stack[depth, CURSOR] = cursor + 1
        item, support = siblings[cursor, ITEM], siblings[cursor, SUPPORT]
        parent_item = stack[max(depth - 1, 0), PATH_ITEM]
        if item_info[item, REQUIRED_BEFORE] > item_info[parent_item, REQUIRED_THROUGH]:
            continue  # The path has passed over a required column.
        first = bisect_siblings(siblings[:n_siblings], cursor + 1, item_info[item, NEXT_COLUMN])
        if first == n_siblings:
            continue
        stack[depth, PATH_ITEM], prefix_length = item, min(prefix_length, max(depth - 1, 0))

        # Intersect: the node's tidset, and the class spans that still hold rows.
        length = depth + 1
        offset = siblings[cursor, OFFSET]
        width = stack[depth, N_WORDS]
        free = stack[depth, FREE]
        parent_mask = depth * stride
        mask = length * stride
        parent_spans = spans[depth]
        node_spans = spans[length]
        use_lists, entry = lists is not None and stack[depth, USES_LISTS] > 0, offset
        for w in range(0 if use_lists else width):
            arena[U(mask + w)] = arena[U(parent_mask + w)] & arena[U(offset + w)]
        n_spans = packed_width = n_pooled = 0
        for s in range(stack[depth, N_SPANS]):
            label, begin, end = parent_spans[s, LABEL], parent_spans[s, BEGIN], parent_spans[s, END]
            if lists is not None and use_lists:
                begin, end = entry, bisect_entries(arena, entry, offset + support, end)
                n_rows, entry = end - begin, end
            else:
                n_rows = popcount_and(arena, parent_mask + begin, offset + begin, end - begin)
            if n_rows == 0:
                continue
            if pool_classes and n_rows < min_counts[label]:
                label, n_pooled = pooled_label, n_pooled + n_rows
                if n_spans and node_spans[n_spans - 1, LABEL] == pooled_label:
                    node_spans[n_spans - 1, END] = end
                    node_spans[n_spans - 1, N_ROWS] += n_rows
                    continue
            else:
                packed_width += (n_rows + 63) >> 6
            node_spans[n_spans, LABEL] = label
            node_spans[n_spans, BEGIN] = begin
            node_spans[n_spans, END] = end
            node_spans[n_spans, N_ROWS], n_spans = n_rows, n_spans + 1
        packed_width += (n_pooled + 63) >> 6
        if packed_width > 2 * SIMD_WORDS:  # Long runs stay aligned.
            packed_width = (packed_width + SIMD_WORDS - 1) & -SIMD_WORDS

        # Project: build the node's conditional database, always for lists and where it pays for bitsets.
        n_candidates, projected, n_entries = n_siblings - first, use_lists, 0
        columns_left = item_info[len(item_info) - 1, COLUMN] - item_info[item, COLUMN]
        levels_left = min(maxlen - length, columns_left - 1, 3)
        if lists is not None and use_lists:
            source_spans = node_spans[n_spans : 2 * n_spans]
            n_spans = pack_spans(node_spans, n_spans, pooled_label)
            n_entries = deliver_occurrences(arena, lists, lists.layers[depth], source_spans)
            n_candidates = collect_frequent(
                lists, lists.layers[depth], min_count, siblings[:n_siblings], candidates
            )
            width = packed_width
            work += 8 * (n_entries + support) + len(lists.touched)
        elif moves is not None:
            # Rough costs, in words read. The levels below repay the projection too.
            plain_cost = n_candidates * (width + 16 * n_spans)
            levels_below = min(levels_left, n_candidates - 1)
            projection_cost = n_candidates * min(support, width) * 16
            subtree_factor = 1 + levels_below * levels_below * min(n_candidates, 2 * columns_left) // 16
            if 2 * packed_width <= width and projection_cost + 8 * width < plain_cost * subtree_factor:
                source_spans = node_spans[n_spans : 2 * n_spans]
                n_spans = pack_spans(node_spans, n_spans, pooled_label)
                n_moves = plan_projection(arena, mask, source_spans, moves)
                for j in range(n_candidates):
                    candidates[j, SIBLING], candidates[j, OFFSET] = first + j, siblings[first + j, OFFSET]
                project_bitsets(arena, mask, moves[:n_moves], candidates[:n_candidates], free, packed_width)
                for w in range(packed_width):
                    arena[U(mask + w)] = ~U(0)
                projected = True
                width = packed_width
                free = free + n_candidates * packed_width
                work = work + projection_cost
        work += (n_candidates + 2) * ((0 if use_lists else width) + 16 * n_spans + 32)

        # Count: join the node with each candidate, write any rule, and keep the frequent as children.
        n_children = n_child_columns = next_column = 0
        skipped_any = False
        for j in range(n_candidates):
            sibling = U(candidates[j, SIBLING] if projected else first + j)
            sibling_offset = candidates[j, OFFSET] if projected else siblings[sibling, OFFSET]
            frequent, covered, total_weight = False, 0, 0.0
            top_weight, top_count, top_label = 0.0, 0, pooled_label
            for s in range(n_spans):
                label, begin = node_spans[s, LABEL], node_spans[s, BEGIN]
                if label == pooled_label and s == n_spans - 1 and not frequent:
                    break
                if lists is not None and use_lists:
                    entry, end = sibling_offset + covered, sibling_offset + candidates[j, SUPPORT]
                    n_rows = bisect_entries(arena, entry, end, node_spans[s, END]) - entry
                else:
                    n_rows = popcount_and(
                        arena, mask + begin, sibling_offset + begin, node_spans[s, END] - begin
                    )
                weight = n_rows * class_weights[U(label)]
                frequent |= n_rows >= min_counts[U(label)]
                covered, total_weight = covered + n_rows, total_weight + weight
                if (weight > top_weight) & (label != pooled_label):
                    top_weight, top_count, top_label = weight, n_rows, label
            if not frequent:
                continue
            state[N_VISITED] += 1
            child, rule_confidence = siblings[sibling, ITEM], top_weight / total_weight

            # The two subsets that were joined bring the best of their more general rules.
            better = (
                U(cursor)
                if best[depth, cursor, BEST_CONFIDENCE] >= best[depth, sibling, BEST_CONFIDENCE]
                else sibling
            )
            best_confidence = best[depth, better, BEST_CONFIDENCE]
            best_label = best[depth, better, BEST_LABEL]
            has_required = n_required == 0 or (
                item_info[child, REQUIRED_THROUGH] == n_required
                and item_info[child, REQUIRED_BEFORE] <= item_info[item, REQUIRED_THROUGH]
            )
            if has_required and rule_confidence >= minconf and top_count >= min_counts[U(top_label)]:
                state[N_FOUND] += 1
                maybe_first = rule_confidence > best_confidence
                if (
                    pruning == PRUNE_NONE
                    or maybe_first
                    or (pruning == PRUNE_SAME_CLASS and best_label != top_label)
                ):
                    if maybe_first | (pruning != PRUNE_NONE):
                        best_confidence, best_label = rule_confidence, float(top_label)
                    # The multipliers only scatter the hash; a collision costs one more row of `stats`.
                    key = top_count * 40503 + covered * 2731 + top_label * 613 + length * 97
                    slot = U(key & (len(stats_cache) - 1))
                    row = U(stats_cache[slot])
                    if not (
                        row < U(n_stats)
                        and (stats[row, COUNT] == top_count)
                        & (stats[row, COVERED] == covered)
                        & (stats[row, RULE_LABEL] == top_label)
                        & (stats[row, LENGTH] == length)
                        & (confidence[row] == rule_confidence)
                    ):
                        row, stats_cache[slot], n_stats = U(n_stats), n_stats, n_stats + 1
                        stats[row, COUNT], stats[row, COVERED] = top_count, covered
                        stats[row, RULE_LABEL], stats[row, LENGTH] = top_label, length
                        stats[row, N_RULES], confidence[row] = 0, rule_confidence
                    stats[row, N_RULES] += 1
                    stream[U(n_written)], stream[U(n_written + 1)] = row + row + U(maybe_first), prefix_length
                    while prefix_length < depth:
                        prefix_length, n_written = prefix_length + 1, n_written + 1
                        stream[U(n_written + 1)] = stack[prefix_length, PATH_ITEM] - 1
                    stream[U(n_written + 2)] = child - 1
                    n_written += 3
            if skip_branches:
                if child >= next_column:
                    n_child_columns, next_column = n_child_columns + 1, item_info[child, NEXT_COLUMN]
                # Every extension is redundant after confidence 1, or after a subset's own tidset.
                if best_confidence >= 1 or covered == support or covered == siblings[sibling, SUPPORT]:
                    skipped_any = True
                    continue
            node = nodes[U(length), U(n_children)]
            node[ITEM], node[OFFSET], node[SUPPORT] = child, sibling_offset, covered
            best[U(length), U(n_children), BEST_CONFIDENCE] = best_confidence
            best[U(length), U(n_children), BEST_LABEL] = best_label
            n_children += 1

        # Descend to the children.
        if length < maxlen:
            if lists is not None and use_lists and n_children > 1 and levels_left > 0:
                density = n_entries / (support * columns_left)
                if length == len(lists.layers) or bitsets_are_cheaper(
                    nodes[length, :n_children], item_info, density, width, n_spans, levels_left
                ):
                    lists_to_bitsets(arena, nodes[length, :n_children], free, width)
                    for w in range(width):
                        arena[U(mask + w)] = ~U(0)
                    use_lists, free = False, free + n_children * width
            if skipped_any:
                # A row is in at most this many itemsets below the node, and each needs `min_count` rows.
                itemsets_per_row = (1.0 + max_overlap) ** float(n_child_columns)
                state[N_SKIPPED] = min(
                    state[N_SKIPPED] + itemsets_per_row * support / min_count + 1, _MAX_SKIPPED
                )
            stack[length, CURSOR], stack[length, N_SIBLINGS], stack[length, N_SPANS] = 0, n_children, n_spans
            stack[length, N_WORDS], stack[length, FREE], stack[length, USES_LISTS] = width, free, use_lists
            depth = length
    state[DEPTH], state[N_STATS], state[N_WRITTEN] = depth, n_stats, n_written
