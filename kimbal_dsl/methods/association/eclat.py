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
from kimbal_dsl.methods.association.layout import FULL_MASK, PRUNE_NONE, PRUNE_SAME_CLASS
from kimbal_dsl.methods.association.occurrence_lists import (
    OccurrenceLists,
    bisect_entries,
    bisect_siblings,
    bitsets_are_cheaper,
    collect_frequent,
    deliver_occurrences,
    lists_to_bitsets,
)
from kimbal_dsl.methods.association.projection import pack_spans, project_bitsets
from kimbal_dsl.methods.association.rule_store import share_stats
from kimbal_dsl.rules.intrinsics import SIMD_WORDS, and_words, insert_sorted, popcount_and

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
    counts: np.ndarray,
    spans: np.ndarray,
    sources: np.ndarray | None,
    lists: OccurrenceLists | None,
    prefixes: np.ndarray,
    pending: np.ndarray,
    stats_cache: np.ndarray,
    states: np.ndarray,
    rules: np.ndarray,
    stats: np.ndarray,
    paths: np.ndarray,
) -> None:
    """Search until done (the depth is -1), the output is nearly full, or for `_WORK_PER_CALL`.

    `layout.py` describes the records. Settings:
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
    - `stack` has a FRAME for each depth, and `nodes` the siblings of each depth, end to end.
    - `spans` (n_depths, n_classes) are those of each depth's path, and `counts` (n_depths, n_classes,
      n_items) has each sibling's rows in each of them.
    - `sources`, scratch space for spans, turns on projection, and `lists` occurrence deliver. Where one is
      None, its branches are not even compiled.
    - `prefixes` (n_depths, ...) has each depth's path, laid out as one of `paths`.
    - `pending` has the statistics of the latest rules, until `share_stats` takes them with `stats_cache`.

    The output is the arrays of `FoundRules`.
    """
    state, pooled_label, stride = states[0], len(min_counts) - 1, stack[0].width
    depth, work, last_column = state.depth, 0, item_info[len(item_info) - 1].column
    n_rules, paths_end, n_found, n_visited = state.n_rules, state.paths_end, state.n_found, state.n_visited
    n_pending = 0
    while True:
        # Share the latest statistics when they fill their space, and before returning.
        room = min(len(rules) - n_rules, len(stats) - state.n_stats - n_pending)
        is_full = room < len(item_info) or paths_end + prefixes.shape[1] > len(paths)
        must_return = depth < 0 or is_full or work >= _WORK_PER_CALL or n_found > max_rules
        if must_return or n_pending + len(item_info) > len(pending):
            latest, n_pending = rules[n_rules - n_pending : n_rules], 0
            state.n_stats = share_stats(latest, pending, stats_cache, stats, state.n_stats)
            if must_return:
                break

        # Take the next sibling as the node. The last one has no later sibling to combine with.
        frame = stack[U(depth)]
        cursor, end = frame.cursor, frame.end
        if cursor >= end - 1 or (depth == 0 and cursor > 0):
            depth -= 1
            continue
        node, above, frame.cursor = nodes[U(cursor)], max(depth - 1, 0), cursor + 1
        info, support = item_info[U(node.item)], node.support
        if n_required and info.required_before > item_info[stack[above].item].required_through:
            continue  # The path has passed over a required column.
        first = bisect_siblings(nodes, cursor + 1, end, info.next_column)
        if first == end:
            continue
        frame.item = node.item
        if depth:
            insert_sorted(prefixes[U(depth)], 1, prefixes[U(above)], 1, above, info.condition)
            insert_sorted(paths, paths_end, prefixes[U(above)], 1, above, info.condition)
        prefixes[U(depth), U(depth + 1)] = paths[U(paths_end + depth)] = -1

        # Keep the class spans that still hold rows.
        length = depth + 1
        use_lists, entry = lists is not None and frame.uses_lists, node.offset
        node_spans = spans[U(length)]
        n_spans = packed_width = n_pooled = 0
        for s in range(frame.n_spans):
            n_rows, parent_span = counts[U(depth), s, U(node.position)], spans[U(depth), s]
            if n_rows == 0:
                continue
            label, begin, stop = parent_span.label, parent_span.begin, parent_span.end
            if use_lists:
                begin, stop, entry = entry, entry + n_rows, entry + n_rows
            if pool_classes and n_rows < min_counts[U(label)]:
                label, n_pooled = pooled_label, n_pooled + n_rows
                if n_spans and node_spans[U(n_spans - 1)].label == pooled_label:
                    node_spans[U(n_spans - 1)].end = stop
                    node_spans[U(n_spans - 1)].n_rows += n_rows
                    continue
            else:
                packed_width += (n_rows + 63) >> 6
            span, n_spans = node_spans[U(n_spans)], n_spans + 1
            span.label, span.begin, span.end, span.n_rows = label, begin, stop, n_rows
        packed_width += (n_pooled + 63) >> 6
        if packed_width > 2 * SIMD_WORDS:  # Long runs stay aligned.
            packed_width = (packed_width + SIMD_WORDS - 1) & -SIMD_WORDS

        # Intersect, unless the node's bitset is its item's or, for a perfect extension, its parent's.
        if frame.mask == FULL_MASK and not use_lists:
            mask = node.offset
        elif use_lists or support == frame.support:
            mask = frame.mask
        else:
            mask = length * stride
            begin, stop = node_spans[0].begin & -SIMD_WORDS, node_spans[U(n_spans - 1)].end
            and_words(arena, mask + begin, frame.mask + begin, node.offset + begin, stop - begin)

        # Project: build the node's conditional database, always for lists and where it pays for bitsets.
        n_candidates, n_entries = end - first, 0
        width = frame.width
        free = frame.free
        columns_left = last_column - info.column
        levels_left = min(maxlen - length, columns_left - 1, 3)
        if sources is not None:
            # Rough costs, in words read. The levels below repay the projection too.
            plain_cost = n_candidates * (width + 16 * n_spans)
            levels_below = min(levels_left, n_candidates - 1)
            projection_cost = n_candidates * min(support, width) * 16
            subtree_factor = 1 + levels_below * levels_below * min(n_candidates, 2 * columns_left) // 16
            if use_lists or (
                2 * packed_width <= width and projection_cost + 8 * width < plain_cost * subtree_factor
            ):
                source_spans = sources[:n_spans]
                n_spans = pack_spans(node_spans, n_spans, pooled_label, sources)
                if lists is not None and use_lists:
                    n_entries = deliver_occurrences(arena, lists, lists.layers[depth], source_spans)
                    n_candidates = collect_frequent(lists, lists.layers[depth], min_count, nodes, first, end)
                    work += 8 * (n_entries + support) + len(lists.touched)
                else:
                    for j in range(n_candidates):
                        nodes[U(end + j)] = nodes[U(first + j)]
                    candidates = nodes[end : end + n_candidates]
                    project_bitsets(arena, mask, source_spans, candidates, free, packed_width)
                    free, work = free + n_candidates * packed_width, work + projection_cost
                first, mask, width = end, FULL_MASK, packed_width
        work += (n_candidates + 2) * ((0 if use_lists else width) + 16 * n_spans + 32)

        # Count each candidate's rows in each span. No step here waits for the one before.
        node_counts = counts[U(length)]
        if lists is not None and use_lists:
            for j in range(n_candidates):
                entry = nodes[U(first + j)].offset
                stop = entry + nodes[U(first + j)].position
                for s in range(n_spans):
                    begin, entry = entry, bisect_entries(arena, entry, stop, node_spans[s].end)
                    node_counts[s, j] = entry - begin
        else:
            for s in range(n_spans):
                begin, size = node_spans[s].begin, node_spans[s].end - node_spans[s].begin
                for j in range(n_candidates):
                    node_counts[s, j] = popcount_and(
                        arena, mask + begin, nodes[U(first + j)].offset + begin, size
                    )

        # Join the node with each candidate: write any rule, and keep the frequent as children.
        children_end, first_rule = end, n_rules
        n_child_columns = next_column = 0
        skipped_any = False
        for j in range(n_candidates):
            frequent, covered, total_weight = False, 0, 0.0
            top_weight, top_count, top_label = 0.0, 0, pooled_label
            for s in range(n_spans):
                label, n_rows = node_spans[s].label, node_counts[s, j]
                weight = n_rows * class_weights[U(label)]
                frequent |= n_rows >= min_counts[U(label)]
                covered, total_weight = covered + n_rows, total_weight + weight
                if (weight > top_weight) & (label != pooled_label):
                    top_weight, top_count, top_label = weight, n_rows, label
            if not frequent:
                continue
            n_visited += 1
            sibling = nodes[U(first + j)]
            item, confidence = sibling.item, top_weight / total_weight

            # The two subsets that were joined bring the best of their more general rules.
            better = node if node.best_confidence >= sibling.best_confidence else sibling
            best_confidence, best_label = better.best_confidence, better.best_label
            has_required = n_required == 0 or (
                item_info[item].required_through == n_required
                and item_info[item].required_before <= info.required_through
            )
            is_rule = has_required & (confidence >= minconf) & (top_count >= min_counts[U(top_label)])
            is_best = confidence > best_confidence
            if pruning == PRUNE_SAME_CLASS:
                is_best |= best_label != top_label
            # The records are written whether or not they are kept, as a branch here is often mispredicted.
            rule, own = rules[U(n_rules)], pending[U(n_pending)]
            rule.code, rule.path = confidence > best_confidence, paths_end
            rule.condition = item_info[U(item)].condition
            own.confidence, own.label, own.length = confidence, top_label, length
            own.count, own.covered = top_count, covered
            is_kept = is_rule & (is_best | (pruning == PRUNE_NONE))
            n_found, n_rules, n_pending = n_found + is_rule, n_rules + is_kept, n_pending + is_kept
            if is_rule & is_best:
                best_confidence, best_label = confidence, top_label
            if skip_branches:
                if item >= next_column:
                    n_child_columns, next_column = n_child_columns + 1, item_info[item].next_column
                # Every extension is redundant after confidence 1, or after a subset's own tidset.
                if best_confidence >= 1 or covered == support or covered == sibling.support:
                    skipped_any = True
                    continue
            child, children_end = nodes[U(children_end)], children_end + 1
            child.item, child.offset, child.support, child.position = item, sibling.offset, covered, j
            child.best_confidence, child.best_label = best_confidence, best_label

        paths_end += length if n_rules > first_rule else 0

        # Descend to the children.
        if length < maxlen:
            if skipped_any:
                # A row is in at most this many itemsets below the node, and each needs `min_count` rows.
                itemsets_per_row = (1.0 + max_overlap) ** float(n_child_columns)
                state.n_skipped = min(
                    state.n_skipped + itemsets_per_row * support / min_count + 1, _MAX_SKIPPED
                )
            if children_end - end < 2 or levels_left == 0:
                continue
            if lists is not None and use_lists:
                children, density = nodes[end:children_end], n_entries / (support * columns_left)
                if length == len(lists.layers) or bitsets_are_cheaper(
                    children, item_info, density, width, n_spans, levels_left
                ):
                    lists_to_bitsets(arena, children, free, width)
                    use_lists, free = False, free + len(children) * width
            below, depth = stack[U(length)], length
            below.cursor, below.end, below.n_spans, below.uses_lists = end, children_end, n_spans, use_lists
            below.mask, below.support, below.width, below.free = mask, support, width, free
    state.depth, state.n_rules, state.paths_end = depth, n_rules, paths_end
    state.n_found, state.n_visited = n_found, n_visited
