"""`mine car`: every class association rule that is frequent and confident enough."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.params import Count, Flag, Names, Share
from kimbal_dsl.core.text import counted
from kimbal_dsl.data.table import Schema, Table
from kimbal_dsl.methods.associative.mined import Mined
from kimbal_dsl.methods.associative.ranking import ranked
from kimbal_dsl.methods.associative.search import NEVER, Goal, Search
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.discretize.items import Items
from kimbal_dsl.rules.table import positions_of

# Shares are read to this many decimals, so that 57% is exactly 57 in 100.
_DECIMALS = 12


def _columns(schema: Schema, names: Sequence[str] | None) -> tuple[int, ...]:
    known = [column.name for column in schema.columns]
    return tuple(sorted(set(positions_of(names, known, "column")))) if names else ()


def _verify(schema: Schema, **given: Any) -> None:
    required, barred = _columns(schema, given.get("with_")), _columns(schema, given.get("without"))
    positions_of(given.get("class_") or (), schema.classes, "class")
    if both := set(required) & set(barred):
        name = schema.columns[min(both)].name
        raise KimbalError(f"`{name}` is in both `with` and `without`", "keep it in one of them")
    if barred and len(barred) == len(schema.columns):
        raise KimbalError("`without` names every column", "leave at least one column for the rules")
    if isinstance(maxlen := given.get("maxlen"), int) and maxlen < len(required):
        raise KimbalError(
            f"`with` names {len(required)} columns, and `maxlen={maxlen}` allows fewer",
            f"write `maxlen={len(required)}` or more",
        )


@method("mine", example="mine car(minsup=5%, minconf=70%, maxlen=3)", verify=_verify)
def car(
    items: Items,
    context: Context,
    *,
    minsup: Annotated[
        float, Share("The least share of rows that match both sides of a rule.", count="mincount")
    ] = 0.1,
    mincount: Annotated[int | None, Count("The same as a number of rows.", excludes="minsup")] = None,
    minconf: Annotated[
        float, Share("The least share of a rule's matching rows that have its class.", zero=True)
    ] = 0.6,
    maxlen: Annotated[int | str, Count("The most conditions in a rule.", words=("auto",))] = "auto",
    limit: Annotated[int, Count("The most rules to find.", most=200_000_000)] = 10_000_000,
    balance: Annotated[
        bool, Flag("Apply `minsup` within each class, and weigh the classes equally.")
    ] = False,
    with_: Annotated[tuple[str, ...] | None, Names("Columns that every rule must test.", of="column")] = None,
    without: Annotated[tuple[str, ...] | None, Names("Columns that no rule may test.", of="column")] = None,
    class_: Annotated[tuple[str, ...] | None, Names("The classes to find rules for.", of="class")] = None,
) -> Mined:
    """Find every class association rule that reaches `minsup` and `minconf`, with CAR-Miner.

    A set of conditions, at most one a column, gives one rule, for its most frequent class. Rules rank by
    confidence, then support, then fewer conditions, then column and value order; the last two are our
    choice. A missing cell matches no condition. A class rarer than `minsup` gets no rule unless you
    resample or set `balance=true`.

    `maxlen=auto` sets no bound while the rules fit `limit`, and otherwise takes the greatest length that
    fits and says so. A `maxlen` of your own that passes `limit` is refused. The same holds for a search
    that meets more frequent sets of conditions than both 100 million and ten times `limit`. The
    conditions that are frequent alone, times the rows, may be up to 8 billion.
    """
    table = items.table
    _verify(table.schema, with_=with_, without=without, class_=class_, maxlen=maxlen)
    wanted = positions_of(class_, table.schema.classes, "class") if class_ else range(len(table.class_counts))
    need = _need(table, wanted, minsup, mincount, balance)
    thin = not context.inspected and [(s.verb, s.name) for s in context.followers[:1]] == [("vote", "first")]

    def mine(need: np.ndarray) -> tuple[Mined, int | None] | None:
        key = ("car", need.tobytes(), minconf, maxlen, limit, balance, with_, without, thin)
        if key not in context.shared:
            weights = _equal_weights(table.class_counts) if balance else np.ones(len(need))
            goal = Goal(need, weights, round(minconf, _DECIMALS), _columns(table.schema, with_), limit)
            context.shared[key] = _mine(items, goal, _columns(table.schema, without), maxlen, balance, thin)
        return context.shared[key]

    # A sweep over `minsup` is mined once, at its lowest value.
    rest: dict[str, Any] = {"minconf": minconf, "maxlen": maxlen, "limit": limit, "balance": balance}
    rest |= {"with_": with_, "without": without, "class_": class_}
    lowest = need
    for other in (step.keywords for step in context.siblings if (step.verb, step.name) == ("mine", "car")):
        if rest.items() <= other.items() and not (balance and (mincount or other["mincount"])):
            lowest = np.minimum(lowest, _need(table, wanted, other["minsup"], other["mincount"], balance))
    result = mine(lowest)
    if (lowest < need).any():
        if result is not None and result[1] is None:
            rules = result[0].rules
            result = (
                replace(result[0], rules=rules.take(np.flatnonzero(rules.count >= need[rules.label]))),
                None,
            )
        else:
            result = mine(need)
    if len(context.siblings) < 2:
        context.shared.clear()
    if result is None:
        raise KimbalError(
            f"`mine car` passes its limit of {counted(limit, 'rule')} at `maxlen={maxlen}`",
            "raise `minsup` or `limit`"
            + ("" if maxlen == "auto" else ", lower `maxlen`, or write `maxlen=auto`"),
        )
    mined, bound = result
    if bound is not None:
        context.facts["maxlen"] = bound
        context.note(
            f"Rules have at most {counted(bound, 'condition')}, because longer ones pass the limit of "
            f"{counted(limit, 'rule')}. Raise `minsup` or `limit` to get them."
        )
    return mined


def _need(
    table: Table, wanted: Sequence[int], minsup: float, mincount: int | None, balance: bool
) -> np.ndarray:
    """The rows that a rule for each class must have."""
    share = round(minsup * 10**_DECIMALS)
    need = np.full(len(table.class_counts), NEVER)
    for label in wanted:
        if rows := int(table.class_counts[label]):
            need[label] = mincount or max(-(-share * (rows if balance else len(table)) // 10**_DECIMALS), 1)
    return need


def _equal_weights(totals: np.ndarray) -> np.ndarray:
    """Weights that even the classes out; whole numbers where they fit, which keeps confidences exact."""
    sizes = np.maximum(totals, 1)
    common = math.lcm(*sizes.tolist())
    return (common if common * len(sizes) < 2**53 else 1) / sizes


def _mine(
    items: Items, goal: Goal, barred: tuple[int, ...], maxlen: int | str, balance: bool, thin: bool
) -> tuple[Mined, int | None] | None:
    """The rules and any bound that the limit put on their length, or None if they cannot fit."""
    conditions = items.common(int(goal.need.min()))
    if barred:
        conditions = conditions.take(np.flatnonzero(~np.isin(conditions.column, barred)))
    search, bound = Search(items.table, conditions, goal), None
    batches = search.within_limit(search.columns if isinstance(maxlen, str) else maxlen, thin)
    if batches is None:
        if maxlen != "auto":
            return None
        bound, batches = search.longest_within_limit(thin)
        if bound < max(len(goal.required), 1):
            return None
    rules = ranked(batches, search.conditions, items.table, balance)
    sought = tuple(np.flatnonzero(goal.need < NEVER).tolist())
    return Mined(rules, items.table, balance, sought, search.training), bound
