"""The compiled depth-first walk over itemsets, which can stop at any node and go on from there.

Items are numbered column by column, and rules of one length come out in the order of their items. Item 0
holds every row and stands for the empty itemset. Level d lists the frequent extensions of the path's first
d - 1 items. It is one function because each further kernel adds to the first run's compile time.
"""

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.association import layout as at
from kimbal_dsl.methods.association.listing import (
    Lists,
    bits_are_cheaper,
    collect,
    deliver,
    entries_before,
    lists_to_bits,
    seek,
)
from kimbal_dsl.methods.association.narrowing import move_words, pack_spans, plan_moves
from kimbal_dsl.rules.intrinsics import LANES, count_common

_SLICE_WORK = 100_000_000
_MOST_SKIPPED = 1e15
U = np.uint64


@kernel(_nrt=False)
def walk(
    items: np.ndarray,
    need: np.ndarray,
    weights: np.ndarray,
    minconf: float,
    maxlen: int,
    required: int,
    thin: int,
    skip: bool,
    pool: bool,
    overlap: int,
    least: int,
    arena: np.ndarray,
    levels: np.ndarray,
    nodes: np.ndarray,
    best: np.ndarray,
    spans: np.ndarray,
    moves: np.ndarray | None,
    lists: Lists | None,
    state: np.ndarray,
    recent: np.ndarray,
    kinds: np.ndarray,
    confidence: np.ndarray,
    stream: np.ndarray,
) -> None:
    """Walk until done (depth -1), until the output is nearly full, or for a few hundredths of a second.

    `need` and `weights` have one entry for each class and a last one for pooled classes: where `pool`
    allows, classes too rare at a node to give a rule are counted together. `least` is the smallest need.
    A row matches at most `overlap` items of one column. `best` is the greatest confidence among a node's
    rule and its known generalisations, with that rule's class. Rules that `thin` makes needless are counted
    but not written; with `skip`, branches that hold no others are only estimated.

    With `lists`, the first levels keep lists of rows, and a branch turns to bits where those are cheaper.
    With `moves`, bits are packed closer as they thin out. Without either, that part is not even compiled.

    Each rule goes to `stream` as twice its kind, plus 1 unless it is known to be outranked; then how many
    first items it shares with the last rule, and the rest.
    """
    d, work = state[at.DEPTH], 0
    known = written = unchanged = state[at.WRITTEN]
    other, stride, choices = len(need) - 1, levels[0, at.WIDTH], nodes[len(nodes) - 1]
    while d >= 0 and work < _SLICE_WORK:
        p, size, level = levels[d, at.CURSOR], levels[d, at.SIZE], nodes[d]
        if p >= size - 1 or (d == 0 and p > 0):
            d -= 1
            continue
        if known + size > len(kinds) or written + 3 * size + d > len(stream):
            break
        levels[d, at.CURSOR] = p + 1
        item, rows = level[p, at.ITEM], level[p, at.ROWS]
        if items[item, at.REQUIRED_BEFORE] > items[levels[max(d - 1, 0), at.PATH], at.REQUIRED_THROUGH]:
            continue
        first = seek(level[:size], p + 1, items[item, at.NEXT_COLUMN])
        if first == size:
            continue
        levels[d, at.PATH], unchanged = item, min(unchanged, max(d - 1, 0))

        # The node's rows, and the spans that still hold some.
        e, own, width, free = d + 1, level[p, at.OFFSET], levels[d, at.WIDTH], levels[d, at.FREE]
        above, mask, before, after = d * stride, e * stride, spans[d], spans[e]
        listed, entry = lists is not None and levels[d, at.LISTED] > 0, own
        for w in range(0 if listed else width):
            arena[U(mask + w)] = arena[U(above + w)] & arena[U(own + w)]
        count = narrow = pooled = 0
        for s in range(levels[d, at.SPANS]):
            label, begin, end = before[s, at.LABEL], before[s, at.BEGIN], before[s, at.END]
            if lists is not None and listed:
                begin, end = entry, entries_before(arena, entry, own + rows, end)
                held, entry = end - begin, end
            else:
                held = count_common(arena, above + begin, own + begin, end - begin)
            if held == 0:
                continue
            if pool and held < need[label]:
                label, pooled = other, pooled + held
                if count and after[count - 1, at.LABEL] == other:
                    after[count - 1, at.END] = end
                    after[count - 1, at.HELD] += held
                    continue
            else:
                narrow += (held + 63) >> 6
            after[count, at.LABEL], after[count, at.BEGIN], after[count, at.END] = label, begin, end
            after[count, at.HELD], count = held, count + 1
        narrow += (pooled + 63) >> 6
        if narrow > 2 * LANES:  # Long runs stay aligned.
            narrow = (narrow + LANES - 1) & -LANES
        number, chosen, entries = size - first, listed, 0
        columns = items[len(items) - 1, at.COLUMN] - items[item, at.COLUMN]
        deeper = min(maxlen - e, columns - 1, 3)
        if lists is not None and listed:
            old, count = after[count : 2 * count], pack_spans(after, count, other)
            entries = deliver(arena, lists, lists.layers[d], old)
            number, width = collect(lists, lists.layers[d], least, level[:size], choices), narrow
            work += 8 * (entries + rows) + len(lists.touched)
        elif moves is not None:
            # Rough costs, in words read. The levels below repay narrowing too.
            plain, below = number * (width + 16 * count), min(deeper, number - 1)
            moving = number * min(rows, width) * 16
            if 2 * narrow <= width and moving + 8 * width < plain * (
                1 + below * below * min(number, 2 * columns) // 16
            ):
                old, count = after[count : 2 * count], pack_spans(after, count, other)
                words = plan_moves(arena, mask, old, moves)
                for j in range(number):
                    choices[j, at.PARENT], choices[j, at.OFFSET] = first + j, level[first + j, at.OFFSET]
                move_words(arena, mask, moves[:words], choices[:number], free, narrow)
                for w in range(narrow):
                    arena[U(mask + w)] = ~U(0)
                chosen, width, free, work = True, narrow, free + number * narrow, work + moving
        work += (number + 2) * ((0 if listed else width) + 16 * count + 32)

        kept = groups = boundary = 0
        cut = False
        for j in range(number):
            parent = U(choices[j, at.PARENT] if chosen else first + j)
            theirs = choices[j, at.OFFSET] if chosen else level[parent, at.OFFSET]
            frequent, covered, total, top, top_count, top_label = False, 0, 0.0, 0.0, 0, other
            for s in range(count):
                label, begin = after[s, at.LABEL], after[s, at.BEGIN]
                if label == other and s == count - 1 and not frequent:
                    break
                if lists is not None and listed:
                    entry, end = theirs + covered, theirs + choices[j, at.ROWS]
                    held = entries_before(arena, entry, end, after[s, at.END]) - entry
                else:
                    held = count_common(arena, mask + begin, theirs + begin, after[s, at.END] - begin)
                weight = held * weights[U(label)]
                frequent |= held >= need[U(label)]
                covered, total = covered + held, total + weight
                if (weight > top) & (label != other):
                    top, top_count, top_label = weight, held, label
            if not frequent:
                continue
            state[at.VISITED] += 1
            child, share = level[parent, at.ITEM], top / total
            better = U(p) if best[d, p, at.SHARE] >= best[d, parent, at.SHARE] else parent
            ceiling, owner = best[d, better, at.SHARE], best[d, better, at.OWNER]
            complete = required == 0 or (
                items[child, at.REQUIRED_THROUGH] == required
                and items[child, at.REQUIRED_BEFORE] <= items[item, at.REQUIRED_THROUGH]
            )
            if complete and share >= minconf and top_count >= need[U(top_label)]:
                state[at.RULES] += 1
                leads = share > ceiling
                if thin == at.NO_RULE or leads or (thin == at.SAME_CLASS and owner != top_label):
                    if leads | (thin != at.NO_RULE):
                        ceiling, owner = share, float(top_label)
                    slot = U(
                        (top_count * 40503 + covered * 2731 + top_label * 613 + e * 97) & (len(recent) - 1)
                    )
                    kind = U(recent[slot])
                    if not (
                        kind < U(known)
                        and (kinds[kind, at.COUNT] == top_count)
                        & (kinds[kind, at.COVERED] == covered)
                        & (kinds[kind, at.KIND_LABEL] == top_label)
                        & (kinds[kind, at.LENGTH] == e)
                        & (confidence[kind] == share)
                    ):
                        kind, recent[slot], known = U(known), known, known + 1
                        kinds[kind, at.COUNT], kinds[kind, at.COVERED] = top_count, covered
                        kinds[kind, at.KIND_LABEL], kinds[kind, at.LENGTH] = top_label, e
                        kinds[kind, at.TALLY], confidence[kind] = 0, share
                    kinds[kind, at.TALLY] += 1
                    stream[U(written)], stream[U(written + 1)] = kind + kind + U(leads), unchanged
                    while unchanged < d:
                        unchanged, written = unchanged + 1, written + 1
                        stream[U(written + 1)] = levels[unchanged, at.PATH] - 1
                    stream[U(written + 2)] = child - 1
                    written += 3
            if skip:
                if child >= boundary:
                    groups, boundary = groups + 1, items[child, at.NEXT_COLUMN]
                # Whatever extends a certain rule, or repeats a parent's rows, has a better general form.
                if ceiling >= 1 or covered == rows or covered == level[parent, at.ROWS]:
                    cut = True
                    continue
            node = nodes[U(e), U(kept)]
            node[at.ITEM], node[at.OFFSET], node[at.ROWS] = child, theirs, covered
            best[U(e), U(kept), at.SHARE], best[U(e), U(kept), at.OWNER] = ceiling, owner
            kept += 1
        if e < maxlen:
            if lists is not None and listed and kept > 1 and deeper > 0:
                filled = entries / (rows * columns)
                if e == len(lists.layers) or bits_are_cheaper(
                    nodes[e, :kept], items, filled, width, count, deeper
                ):
                    lists_to_bits(arena, nodes[e, :kept], free, width)
                    for w in range(width):
                        arena[U(mask + w)] = ~U(0)
                    listed, free = False, free + kept * width
            if cut:
                # A row is in at most `spread` itemsets below this node, and each of them takes `least` rows.
                spread = (1.0 + overlap) ** float(groups)
                state[at.SKIPPED] = min(state[at.SKIPPED] + spread * rows / least + 1, _MOST_SKIPPED)
            levels[e, at.CURSOR], levels[e, at.SIZE], levels[e, at.SPANS] = 0, kept, count
            levels[e, at.WIDTH], levels[e, at.FREE], levels[e, at.LISTED] = width, free, listed
            d = e
    state[at.DEPTH], state[at.KINDS], state[at.WRITTEN] = d, known, written
