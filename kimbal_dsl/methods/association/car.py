"""`mine car`: every class association rule that is frequent and confident enough."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.params import Count, Flag, Names, Share
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.methods.association.layout import PRUNE_ANY_CLASS, PRUNE_NONE, PRUNE_SAME_CLASS
from kimbal_dsl.methods.association.mined_rules import (
    ENOUGH_SHORT_RULES,
    SHORT_RULE_LENGTH,
    MinedRules,
    class_weights,
)
from kimbal_dsl.methods.association.miner import UNREACHABLE, MiningConstraints, RuleMiner
from kimbal_dsl.methods.association.ranking import rank_rules
from kimbal_dsl.methods.association.rule_store import FoundRules
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.preprocessing.items import Items
from kimbal_dsl.rules.table import lookup_positions
from kimbal_dsl.table import Schema, Table

# Shares are read to this many decimals, so that 57% is exactly 57 in 100.
_DECIMALS = 12
# The most rules that `limit=auto` lets a `maxlen` of the user's find.
_DEFAULT_LIMIT = 10_000_000
_RARE_REMEDY = "`mine car(balance=true)`, a `resample` stage such as `ksi`, or a lower `minsup`"


def _column_indices(schema: Schema, names: Sequence[str] | None) -> tuple[int, ...]:
    """The sorted positions of the named columns."""
    known = [column.name for column in schema.columns]
    return tuple(sorted(set(lookup_positions(names, known, "column")))) if names else ()


def _verify(schema: Schema, **parameters: Any) -> None:
    """Raise a KimbalError for constraints that name nothing in the schema or contradict each other."""
    required = _column_indices(schema, parameters.get("with_"))
    excluded = _column_indices(schema, parameters.get("without"))
    lookup_positions(parameters.get("class_") or (), schema.classes, "class")
    if both := set(required) & set(excluded):
        name = schema.columns[min(both)].name
        raise KimbalError(f"`{name}` is in both `with` and `without`", "keep it in one of them")
    if excluded and len(excluded) == len(schema.columns):
        raise KimbalError("`without` names every column", "leave at least one column for the rules")
    if isinstance(maxlen := parameters.get("maxlen"), int) and maxlen < len(required):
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
    limit: Annotated[int | str, Count("The most rules to find.", most=200_000_000, words=("auto",))] = "auto",
    balance: Annotated[
        bool, Flag("Apply `minsup` within each class, and weigh the classes equally.")
    ] = False,
    with_: Annotated[tuple[str, ...] | None, Names("Columns that every rule must test.", of="column")] = None,
    without: Annotated[tuple[str, ...] | None, Names("Columns that no rule may test.", of="column")] = None,
    class_: Annotated[tuple[str, ...] | None, Names("The classes to find rules for.", of="class")] = None,
) -> MinedRules:
    """Find every class association rule that reaches `minsup` and `minconf`, with CAR-Miner.

    A set of conditions, at most one a column, gives one rule, for its most frequent class. Rules rank by
    confidence, then support, then fewer conditions, then column and value order; the last two are our
    choice. A missing cell matches no condition. A class rarer than `minsup` gets no rule unless you
    resample or set `balance=true`.

    `maxlen=auto` keeps every rule if there are at most 100,000. Otherwise it says so and stops at four
    conditions, or fewer on a wide table, as longer rules seldom predict better. Given a `limit`, it takes
    the greatest length that fits. A `maxlen` of your own finds every rule, or is refused if they pass
    `limit`, which is then 10 million unless given. So is a search that meets more frequent sets of
    conditions than both 100 million and ten times `limit`. The conditions that are frequent alone, times
    the rows, may be up to 8 billion.
    """
    _verify(items.table.schema, with_=with_, without=without, class_=class_, maxlen=maxlen)
    parameters = _CarParameters(minsup, mincount, minconf, maxlen, limit, balance, with_, without, class_)
    pruning = _pruning_mode(context)
    result = _mine_short_rules(items, parameters, context) or _mine_from_sweep(
        items, parameters, pruning, context
    )
    if result is None:
        result = _mine(items, parameters, parameters.min_counts(items.table), pruning)
    mined, auto_maxlen = result
    if auto_maxlen is not None:
        context.facts["maxlen"] = auto_maxlen
        if isinstance(limit, str):
            reason, remedy = "are very many and seldom predict better", "Set `maxlen`"
        else:
            reason, remedy = f"pass the limit of {pluralize(limit, 'rule')}", "Raise `minsup` or `limit`"
        length = pluralize(auto_maxlen, "condition")
        context.note(f"Rules have at most {length}, because longer ones {reason}. {remedy} to get them.")
    return mined


def _pruning_mode(context: Context) -> int:
    """The strongest PRUNE_ mode that changes the result of no step that follows."""
    modes = []
    for step in context.followers:
        stage = step.verb, step.name
        if stage == ("prune", "redundant") or (stage == ("vote", "first") and not context.inspected):
            modes.append(PRUNE_ANY_CLASS)
        elif stage == ("prune", "coverage") and step.keywords["times"] == 1:
            # A general rule that is passed over leaves its rows to narrower ones of other classes.
            modes.append(PRUNE_SAME_CLASS)
        else:
            modes.append(PRUNE_NONE)
    return min(modes, default=PRUNE_NONE)


class _CarParameters(NamedTuple):
    """The parameters of `mine car`, as a key. The two for support must come first."""

    minsup: float
    mincount: int | None
    minconf: float
    maxlen: int | str
    limit: int | str
    balance: bool
    with_: tuple[str, ...] | None
    without: tuple[str, ...] | None
    class_: tuple[str, ...] | None

    def min_counts(self, table: Table) -> np.ndarray:
        """Each class's minimum support in rows, UNREACHABLE for a class that is absent or not asked for."""
        totals, scaled_minsup = table.class_counts.tolist(), round(self.minsup * 10**_DECIMALS)
        min_counts = np.full(len(totals), UNREACHABLE)
        for label in lookup_positions(self.class_ or (), table.schema.classes, "class") or range(len(totals)):
            if totals[label]:
                n_rows = totals[label] if self.balance else len(table)
                min_counts[label] = self.mincount or max(-(-scaled_minsup * n_rows // 10**_DECIMALS), 1)
        return min_counts


def _mine_short_rules(
    items: Items, parameters: _CarParameters, context: Context
) -> tuple[MinedRules, int | None] | None:
    """Only the short rules, if no step that follows would look at the others; else None."""
    stages = {(step.verb, step.name) for step in context.followers}
    if stages != {("vote", "logistic")} or parameters.maxlen != "auto":
        return None
    result = _mine(items, parameters, parameters.min_counts(items.table), PRUNE_NONE, SHORT_RULE_LENGTH)
    return result if len(result[0].rules) >= ENOUGH_SHORT_RULES else None


def _mine_from_sweep(
    items: Items, parameters: _CarParameters, pruning: int, context: Context
) -> tuple[MinedRules, int | None] | None:
    """What `_mine` would give, filtered from one shared search at a sweep's lowest support.

    None where there is no sweep of support, or where filtering would give other rules.
    """
    apart_from_support = parameters[2:]
    key = ("car", apart_from_support, pruning)
    # With classes of unequal weight, a count that keeps a rule may drop the one that outranks it.
    if len(context.siblings) < 2 or (parameters.balance and parameters.mincount):
        return None
    if key not in context.shared:
        steps = (
            _CarParameters(**sibling.keywords)
            for sibling in context.siblings
            if (sibling.verb, sibling.name) == ("mine", "car")
        )
        sweep_counts = [
            sibling.min_counts(items.table)
            for sibling in steps
            if sibling[2:] == apart_from_support and not (sibling.balance and sibling.mincount)
        ]
        context.shared[key] = None
        if len(sweep_counts) > 1:
            lowest = np.min(sweep_counts, axis=0)
            with suppress(KimbalError):  # Only the values that pass a limit themselves should fail.
                context.shared[key] = lowest, *_mine(items, parameters, lowest, pruning)
    if context.shared[key] is None:
        return None
    lowest, mined, auto_maxlen = context.shared[key]
    min_counts, rules = parameters.min_counts(items.table), mined.rules
    if np.array_equal(min_counts, lowest):
        return mined, auto_maxlen
    if auto_maxlen is not None or (min_counts < lowest).any():
        return None
    frequent = np.flatnonzero(rules.count >= min_counts.min())
    return mined.take(frequent[rules.count[frequent] >= min_counts[rules.label[frequent]]]), None


def _mine(
    items: Items,
    parameters: _CarParameters,
    min_counts: np.ndarray,
    pruning: int,
    max_length: int | None = None,
) -> tuple[MinedRules, int | None]:
    """The ranked rules, and the length below `max_length` that `maxlen=auto` stopped at, or None."""
    table, conditions = items.table, items.frequent_conditions(int(min_counts.min()))
    if excluded := _column_indices(table.schema, parameters.without):
        conditions = conditions.take(np.flatnonzero(~np.isin(conditions.column, excluded)))
    weights = class_weights(table.class_counts, parameters.balance)
    required = _column_indices(table.schema, parameters.with_)
    limit = _DEFAULT_LIMIT if isinstance(parameters.limit, str) else parameters.limit
    constraints = MiningConstraints(
        min_counts, weights, round(parameters.minconf, _DECIMALS), required, limit
    )
    miner = RuleMiner(table, conditions, constraints, allow_reordering=pruning == PRUNE_NONE)
    auto_maxlen, found = _search(miner, parameters, pruning, max_length or miner.n_columns)
    rules, maybe_first = rank_rules(found, miner, table, parameters.balance)
    target_classes = tuple(np.flatnonzero(min_counts < UNREACHABLE).tolist())
    remedy = "" if parameters.balance else _RARE_REMEDY
    index = miner.bitset_index()
    mined = MinedRules(
        rules, table, parameters.balance, target_classes, index, maybe_first, rare_remedy=remedy
    )
    return replace(mined, required_columns=required, has_automatic_cuts=items.is_automatic), auto_maxlen


def _search(
    miner: RuleMiner, parameters: _CarParameters, pruning: int, max_length: int
) -> tuple[int | None, FoundRules]:
    """The length that `maxlen=auto` stopped at, or None, and the rules. Raises if they pass the limit."""
    too_many = f"it passes its limit of {pluralize(miner.constraints.limit, 'rule')}"
    if not isinstance(parameters.maxlen, str):
        if (found := miner.mine(parameters.maxlen, pruning)) is None:
            raise KimbalError(
                f"{too_many} at `maxlen={parameters.maxlen}`",
                "raise `minsup` or `limit`, lower `maxlen`, or write `maxlen=auto`",
            )
        return None, found
    if parameters.limit == "auto":
        length, found = miner.mine_useful(pruning, max_length)
    elif (found := miner.mine(max_length, pruning)) is not None:
        length = None
    else:
        length, found = miner.mine_longest(pruning)
    if found is None or (length is not None and length < max(len(miner.constraints.required_columns), 1)):
        raise KimbalError(f"{too_many} even with the shortest rules", "raise `minsup` or `limit`")
    return length, found
