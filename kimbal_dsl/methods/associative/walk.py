"""The compiled depth-first walk over itemsets, which can stop at any node and go on from there.

Items are numbered in column and value order, so rules of one length come out in that order. Item 0 holds
every row and stands for the empty itemset. Level d lists the frequent extensions of the path's first d - 1
items. A node's rows are split into spans of words, one for each class.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from kimbal_dsl.core.kernel import kernel

# Columns of `items`: the first item of the next column, and the required columns before and up to its own.
NEXT_COLUMN, REQUIRED_BEFORE, REQUIRED_THROUGH = range(3)
# Columns of `levels`.
CURSOR, SIZE, PATH, WIDTH, FREE, SPANS = range(6)
# Last axis of `nodes` and of `spans`. OFFSET is where an item's words begin in the arena.
ITEM, OFFSET, ROWS = range(3)
LABEL, BEGIN, END, HELD = range(4)
# Rows of `found`. A rule repeats the first SHARED items of the one before it; the rest are in `tails`.
RULE_LABEL, COUNT, COVERED, LENGTH, SHARED = range(5)
# Places in `state`.
DEPTH, WRITTEN, TAILS, UNCHANGED, RULES, VISITED, SKIPPED = range(7)
# What to do with the rules that can never fire first.
KEEP, COUNT_ONLY, SKIP = range(3)

_SLICE_WORK = 40_000_000
_MOST_SKIPPED = 1e15
U = np.uint64


@intrinsic
def _popcount(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


def _extract_slowly(word: np.uint64, mask: np.uint64) -> np.uint64:
    packed, word = U(0), word & mask
    while word:
        below = ~word & (word - U(1))
        packed |= U(1) << U(_popcount(mask & below))
        word &= word - U(1)
    return packed


@intrinsic
def _extract(_: Any, word: Any, mask: Any) -> Any:
    """The bits of `word` under `mask`, packed together at the low end."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if "+bmi2" not in context.codegen().magic_tuple()[2]:
            return context.compile_internal(builder, _extract_slowly, signature, args)
        from llvmlite import ir
        from numba.core.cgutils import get_or_insert_function

        kind = ir.FunctionType(args[0].type, [args[0].type] * 2)
        return builder.call(get_or_insert_function(builder.module, kind, "llvm.x86.bmi.pext.64"), args)

    return types.uint64(types.uint64, types.uint64), generate


@kernel(_nrt=False)
def _narrow(
    arena: np.ndarray,
    mask: int,
    spans: np.ndarray,
    count: int,
    nodes: np.ndarray,
    free: int,
    width: int,
    other: int,
    sparse: np.ndarray,
) -> int:
    """Copy the nodes' words to `free`, keeping only the rows of `mask`. Gives the new number of spans."""
    words = kept = place = 0
    for pooled in range(2):
        begin = place
        for s in range(count):
            if (spans[s, LABEL] == other) != pooled:
                continue
            for w in range(spans[s, BEGIN], spans[s, END]):
                sparse[words, 0], sparse[words, 1] = w, place
                words += arena[mask + w] != 0
                place += _popcount(arena[mask + w])
            if not pooled:
                place = (place + 63) & -64
                spans[kept + count, LABEL], spans[kept + count, BEGIN] = spans[s, LABEL], begin >> 6
                spans[kept + count, END], spans[kept + count, HELD] = place >> 6, spans[s, HELD]
                kept, begin = kept + 1, place
        if place > begin:
            spans[kept + count, LABEL], spans[kept + count, BEGIN] = other, begin >> 6
            spans[kept + count, END], spans[kept + count, HELD] = (place + 63) >> 6, place - begin
            kept += 1
    for s in range(kept):
        for field in range(4):
            spans[s, field] = spans[s + count, field]
    for j in range(len(nodes)):
        source, target = nodes[j, OFFSET], free + j * width
        nodes[j, OFFSET] = target
        for w in range(width + 1):
            arena[U(target + w)] = 0
        for k in range(words):
            w, place = sparse[k, 0], sparse[k, 1]
            packed = _extract(arena[U(source + w)], arena[U(mask + w)])
            arena[U(target + (place >> 6))] |= packed << U(place & 63)
            arena[U(target + (place >> 6) + 1)] |= packed >> U(1) >> U(63 - (place & 63))
    for w in range(width):
        arena[U(mask + w)] = ~U(0)
    return kept


@kernel(_nrt=False)
def walk(
    arena: np.ndarray,
    items: np.ndarray,
    need: np.ndarray,
    weights: np.ndarray,
    minconf: float,
    maxlen: int,
    required: int,
    mode: int,
    pool: bool,
    overlap: int,
    levels: np.ndarray,
    nodes: np.ndarray,
    best: np.ndarray,
    spans: np.ndarray,
    sparse: np.ndarray,
    state: np.ndarray,
    found: np.ndarray,
    confidence: np.ndarray,
    tails: np.ndarray,
) -> None:
    """Walk until done (depth -1), until the output is nearly full, or for a few hundredths of a second.

    `need` and `weights` have one entry for each class and a last one for pooled classes: where `pool`
    allows, classes too rare at a node to give a rule are counted together. `best` is the greatest
    confidence among a node's rule and its known generalisations. A row matches at most `overlap` items of
    one column.
    """
    d, written, tail, unchanged = state[DEPTH], state[WRITTEN], state[TAILS], state[UNCHANGED]
    other, stride, work, spare = len(need) - 1, levels[0, WIDTH], 0, len(nodes) - 1
    while d >= 0 and work < _SLICE_WORK:
        p, size = levels[d, CURSOR], levels[d, SIZE]
        if p >= size - 1 or (d == 0 and p > 0):
            d -= 1
            continue
        if written + size > len(confidence) or tail + size + d > len(tails):
            break
        levels[d, CURSOR] = p + 1
        item, rows = nodes[d, p, ITEM], nodes[d, p, ROWS]
        if d > 0 and items[item, REQUIRED_BEFORE] > items[levels[d - 1, PATH], REQUIRED_THROUGH]:
            continue
        first = p + 1
        while first < size and nodes[d, first, ITEM] < items[item, NEXT_COLUMN]:
            first += 1
        if first == size:
            continue
        levels[d, PATH], unchanged = item, min(unchanged, max(d - 1, 0))

        # The node's rows, and the spans that still hold some.
        e, own, width, free = d + 1, nodes[d, p, OFFSET], levels[d, WIDTH], levels[d, FREE]
        above, mask = d * stride, e * stride
        count = narrow = pooled = 0
        for s in range(levels[d, SPANS]):
            label, begin, end, held = spans[d, s, LABEL], spans[d, s, BEGIN], spans[d, s, END], 0
            for w in range(U(begin), U(end)):
                word = arena[U(above) + w] & arena[U(own) + w]
                arena[U(mask) + w] = word
                held += _popcount(word)
            if held == 0:
                continue
            if pool and held < need[label]:
                label, pooled = other, pooled + held
                if count and spans[e, count - 1, LABEL] == other and spans[e, count - 1, END] == begin:
                    spans[e, count - 1, END] = end
                    continue
            else:
                narrow += (held + 63) >> 6
            spans[e, count, LABEL], spans[e, count, BEGIN] = label, begin
            spans[e, count, END], spans[e, count, HELD] = end, held
            count += 1
        narrow += (pooled + 63) >> 6
        choices = size - first
        work += (choices + 1) * (width + 16 * count + 32)
        for j in range(choices):
            nodes[spare, j, OFFSET] = nodes[d, first + j, OFFSET]

        # Packing the rows into fewer words costs several plain passes, which the levels below repay.
        below = min(maxlen - e, 3)
        if 2 * narrow <= width and min(rows, width) * 8 < (width - narrow) * (
            1 + below * below * choices // 4
        ):
            count = _narrow(arena, mask, spans[e], count, nodes[spare, :choices], free, narrow, other, sparse)
            width, free = narrow, free + choices * narrow
            work += 8 * choices * min(rows, levels[d, WIDTH])

        kept = groups = boundary = 0
        cut = False
        for j in range(choices):
            theirs = nodes[spare, j, OFFSET]
            frequent, covered, total, top, top_count, top_label = False, 0, 0.0, 0.0, 0, other
            for s in range(count):
                label = spans[e, s, LABEL]
                if label == other and s == count - 1 and not frequent:
                    break
                held = 0
                for w in range(U(spans[e, s, BEGIN]), U(spans[e, s, END])):
                    held += _popcount(arena[U(mask) + w] & arena[U(theirs) + w])
                weight = held * weights[U(label)]
                frequent |= held >= need[U(label)]
                covered, total = covered + held, total + weight
                if weight > top and label != other:
                    top, top_count, top_label = weight, held, label
            if not frequent:
                continue
            state[VISITED] += 1
            child, ceiling = nodes[d, first + j, ITEM], max(best[d, p], best[d, first + j])
            share = top / total
            complete = required == 0 or (
                items[child, REQUIRED_THROUGH] == required
                and items[child, REQUIRED_BEFORE] <= items[item, REQUIRED_THROUGH]
            )
            if complete and share >= minconf and top_count >= need[U(top_label)]:
                state[RULES] += 1
                if mode == KEEP or share > ceiling:
                    ceiling, r = share, U(written)
                    found[RULE_LABEL, r], found[COUNT, r], found[COVERED, r] = top_label, top_count, covered
                    found[LENGTH, r], found[SHARED, r], confidence[r] = e, unchanged, share
                    for k in range(unchanged, d):
                        tails[U(tail)] = levels[k + 1, PATH] - 1
                        tail += 1
                    tails[U(tail)] = child - 1
                    written, tail, unchanged = written + 1, tail + 1, d
            if mode == SKIP:
                if child >= boundary:
                    groups, boundary = groups + 1, items[child, NEXT_COLUMN]
                # Whatever extends a certain rule, or repeats a parent's rows, has a better general form.
                if ceiling >= 1 or covered == rows or covered == nodes[d, first + j, ROWS]:
                    cut = True
                    continue
            nodes[e, kept, ITEM], nodes[e, kept, OFFSET], nodes[e, kept, ROWS] = child, theirs, covered
            best[e, kept] = ceiling
            kept += 1
        if e < maxlen:
            if cut:
                # A row is in at most `spread` itemsets below this node, and each rule takes several rows.
                spread, least = 1.0, rows
                for _ in range(min(groups, 64)):
                    spread *= 1 + overlap
                for label in range(other):
                    least = min(least, need[label])
                state[SKIPPED] = min(state[SKIPPED] + spread * rows / least + 1, _MOST_SKIPPED)
            levels[e, CURSOR], levels[e, SIZE], levels[e, SPANS] = 0, kept, count
            levels[e, WIDTH], levels[e, FREE] = width, free
            d = e
    state[DEPTH], state[WRITTEN], state[TAILS], state[UNCHANGED] = d, written, tail, unchanged


@kernel(_nrt=False)
def spell_out(
    found: np.ndarray, tails: np.ndarray, places: np.ndarray, path: np.ndarray, items: np.ndarray
) -> None:
    """Write each found rule's conditions in full, at its place in `items`."""
    tail = 0
    for rule in range(len(places)):
        length, place = found[LENGTH, rule], places[rule]
        for k in range(found[SHARED, rule], length):
            path[U(k)] = tails[U(tail)]
            tail += 1
        for k in range(length):
            items[U(place + k)] = path[U(k)]
