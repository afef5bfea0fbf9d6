"""`mine car`: every class association rule that is frequent and confident enough."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.params import Count, Flag, Names, Share
from kimbal_dsl.core.text import counted
from kimbal_dsl.methods.association.layout import ANY_CLASS, NO_RULE, SAME_CLASS
from kimbal_dsl.methods.association.mined import Mined, class_weights
from kimbal_dsl.methods.association.ranking import ranked
from kimbal_dsl.methods.association.search import NEVER, Goal, Search
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.preprocessing.items import Items
from kimbal_dsl.rules.table import positions_of
from kimbal_dsl.table import Schema, Table

# Shares are read to this many decimals, so that 57% is exactly 57 in 100.
_DECIMALS = 12
_RARE_REMEDY = "`mine car(balance=true)`, a `resample` stage such as `ksi`, or a lower `minsup`"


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
    _verify(items.table.schema, with_=with_, without=without, class_=class_, maxlen=maxlen)
    asked = _Request(minsup, mincount, minconf, maxlen, limit, balance, with_, without, class_)
    thin = _thinning(context)
    mined, bound = _from_sweep(items, asked, thin, context) or _mine(
        items, asked, asked.need(items.table), thin
    )
    if bound is not None:
        context.facts["maxlen"] = bound
        context.note(
            f"Rules have at most {counted(bound, 'condition')}, because longer ones pass the limit of "
            f"{counted(limit, 'rule')}. Raise `minsup` or `limit` to get them."
        )
    return mined


def _thinning(context: Context) -> int:
    """Which outranked rules the search may leave out, because no step that follows could use them."""
    allowed = []
    for step in context.followers:
        called = step.verb, step.name
        if called == ("prune", "redundant") or (called == ("vote", "first") and not context.inspected):
            allowed.append(ANY_CLASS)
        elif called == ("prune", "coverage") and step.keywords["times"] == 1:
            # A general rule that is passed over leaves its rows to narrower ones of other classes.
            allowed.append(SAME_CLASS)
        else:
            allowed.append(NO_RULE)
    return min(allowed, default=NO_RULE)


class _Request(NamedTuple):
    minsup: float
    mincount: int | None
    minconf: float
    maxlen: int | str
    limit: int
    balance: bool
    with_: tuple[str, ...] | None
    without: tuple[str, ...] | None
    class_: tuple[str, ...] | None

    def need(self, table: Table) -> np.ndarray:
        """The rows that a rule for each class must have."""
        totals, share = table.class_counts.tolist(), round(self.minsup * 10**_DECIMALS)
        need = np.full(len(totals), NEVER)
        for label in positions_of(self.class_ or (), table.schema.classes, "class") or range(len(totals)):
            if totals[label]:
                rows = totals[label] if self.balance else len(table)
                need[label] = self.mincount or max(-(-share * rows // 10**_DECIMALS), 1)
        return need


def _from_sweep(
    items: Items, asked: _Request, thin: int, context: Context
) -> tuple[Mined, int | None] | None:
    """The answer drawn from one search at a sweep's lowest support, where there is such a sweep."""
    apart_from_support = asked[2:]
    key = ("car", apart_from_support, thin)
    # With classes of unequal weight, a count that keeps a rule may drop the one that outranks it.
    if len(context.siblings) < 2 or (asked.balance and asked.mincount):
        return None
    if key not in context.shared:
        steps = (_Request(**s.keywords) for s in context.siblings if (s.verb, s.name) == ("mine", "car"))
        needs = [
            s.need(items.table)
            for s in steps
            if s[2:] == apart_from_support and not (s.balance and s.mincount)
        ]
        context.shared[key] = None
        if len(needs) > 1:
            lowest = np.min(needs, axis=0)
            with suppress(KimbalError):  # Only the values that pass a limit themselves should fail.
                context.shared[key] = lowest, *_mine(items, asked, lowest, thin)
    if context.shared[key] is None:
        return None
    lowest, mined, bound = context.shared[key]
    need, rules = asked.need(items.table), mined.rules
    if np.array_equal(need, lowest):
        return mined, bound
    if bound is not None or (need < lowest).any():
        return None
    enough = np.flatnonzero(rules.count >= need.min())
    return mined.take(enough[rules.count[enough] >= need[rules.label[enough]]]), None


def _mine(items: Items, asked: _Request, need: np.ndarray, thin: int) -> tuple[Mined, int | None]:
    """The rules, and any bound that the limit put on their length."""
    table, conditions, bound = items.table, items.common(int(need.min())), None
    if barred := _columns(table.schema, asked.without):
        conditions = conditions.take(np.flatnonzero(~np.isin(conditions.column, barred)))
    weights = class_weights(table.class_counts, asked.balance)
    required = _columns(table.schema, asked.with_)
    goal = Goal(need, weights, round(asked.minconf, _DECIMALS), required, asked.limit)
    search = Search(table, conditions, goal, any_order=thin == NO_RULE)
    batches = search.within_limit(search.columns if isinstance(asked.maxlen, str) else asked.maxlen, thin)
    if batches is None:
        too_many = f"it passes its limit of {counted(asked.limit, 'rule')}"
        if asked.maxlen != "auto":
            raise KimbalError(
                f"{too_many} at `maxlen={asked.maxlen}`",
                "raise `minsup` or `limit`, lower `maxlen`, or write `maxlen=auto`",
            )
        bound, batches = search.longest_within_limit(thin)
        if bound < max(len(required), 1):
            raise KimbalError(f"{too_many} even with the shortest rules", "raise `minsup` or `limit`")
    rules, leads = ranked(batches, search, table, asked.balance)
    sought = tuple(np.flatnonzero(need < NEVER).tolist())
    remedy = "" if asked.balance else _RARE_REMEDY
    return Mined(rules, table, asked.balance, sought, search.training(), leads, rare_remedy=remedy), bound
