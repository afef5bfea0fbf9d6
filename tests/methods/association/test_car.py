from fractions import Fraction
from math import comb

import numpy as np
import pandas as pd
import pytest

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.methods.association import miner, occurrence_lists, ranking, rule_store
from kimbal_dsl.methods.association.car import car
from kimbal_dsl.methods.association.first import first
from kimbal_dsl.methods.association.ranking import fast_lexsort
from kimbal_dsl.methods.declare import Context, Step
from kimbal_dsl.methods.preprocessing import discretize as discretize
from kimbal_dsl.rules import intrinsics

PAPER_TABLE_2 = [
    [5, 3, 5, 4, 0],
    [4, 1, 4, 3, 0],
    [5, 2, 4, 4, 0],
    [6, 6, 5, 4, 0],
    [6, 3, 5, 3, 0],
    [2, 1, 2, 2, 1],
    [4, 2, 4, 3, 1],
]


def mine(table, context=None, **parameters):
    return car(discretize.none(table, Context()), context or Context(), **parameters)


def rule_summaries(rules):
    return [(rules.text(i), rules.count[i], rules.covered[i]) for i in range(len(rules))]


def prediction_only_context():
    return Context(inspected=False, followers=(Step.of("vote", "first"),))


def brute_force(items, matches, minsup, minconf, maxlen, balance, with_, without, class_):
    """Every rule in rank order, in exact fractions."""
    table, conditions, schema = items.table, items.conditions, items.table.schema
    totals = table.class_counts.tolist()
    minsup, minconf, found = Fraction(str(minsup)), Fraction(str(minconf)), []

    def extend(chosen, rows):
        used = [schema.columns[conditions.column[i]].name for i in chosen]
        counts = np.bincount(table.y[rows], minlength=len(totals)).tolist()
        if max(counts) < minsup * len(table) and not balance:
            return
        shares = [
            Fraction(c, max(n, 1) if balance else len(table)) for c, n in zip(counts, totals, strict=True)
        ]
        if max(shares) < minsup or set(used) & set(without or ()):
            return
        label, confidence = shares.index(max(shares)), max(shares) / sum(shares)
        allowed = set(with_ or ()) <= set(used) and schema.classes[label] in (class_ or schema.classes)
        if chosen and allowed and confidence >= minconf:
            text = " and ".join(conditions.text(i, schema) for i in chosen) + f" → {schema.classes[label]}"
            found.append((-confidence, -max(shares), len(chosen), chosen, (text, counts[label], sum(counts))))
        if len(chosen) == maxlen:
            return
        for i in range(len(conditions)):
            if not chosen or conditions.column[i] > conditions.column[chosen[-1]]:
                extend([*chosen, i], rows & matches(conditions, i, table.X))

    extend([], np.ones(len(table), bool))
    return [rule[-1] for rule in sorted(found)]


def random_case(rng, table):
    def some(names):
        return tuple(rng.choice(names, 2).tolist()) if rng.random() < 0.2 else None

    names = [column.name for column in table.schema.columns]
    with_ = some(names)
    others = [name for name in names[1:] if name not in (with_ or ())]
    cut = [discretize.none, discretize.none, discretize.quantile, discretize.thresholds][rng.integers(4)]
    return cut(table, Context()), {
        "minsup": float(rng.choice([0.002, 0.02, 0.1, 0.3])),
        "minconf": float(rng.choice([0, 0.4, 0.6, 0.75, 1])),
        "maxlen": ["auto", 2, 3][rng.integers(3)],
        # With many classes the weights are rounded, and exact ties may break either way.
        "balance": bool(rng.random() < 0.3) and len(table.class_counts) < 5,
        "with_": with_,
        "without": some(others) if others else None,
        "class_": some(table.schema.classes),
    }


@pytest.mark.parametrize("seed", range(150))
def test_equals_brute_force(seed, random_table, matches, monkeypatch):
    monkeypatch.setattr(miner, "_PENDING_RULES", 3)
    monkeypatch.setattr(miner, "_CACHE_SLOTS", 4)
    monkeypatch.setattr(rule_store, "_FIRST_CAPACITY", 1)
    monkeypatch.setattr(miner, "_MIN_PROJECTED_WORDS", 1 if seed % 3 else 48)
    monkeypatch.setattr(miner, "_MIN_SPARSITY", 1)
    monkeypatch.setattr(miner, "_MIN_REORDERING_GAIN", seed % 2)
    monkeypatch.setattr("kimbal_dsl.methods.preprocessing.items._MOSTLY_EMPTY", 1 if seed % 5 else -1)
    rng = np.random.default_rng(seed)
    items, parameters = random_case(rng, random_table(rng))
    assert rule_summaries(car(items, Context(), **parameters).rules) == brute_force(
        items, matches, **parameters
    )


def test_a_rule_flagged_as_outranked_is_never_first(random_table):
    passed_over = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        table = random_table(rng)
        items, parameters = random_case(rng, table)
        mined = car(items, Context(), **parameters)
        assert np.array_equal(mined.first_match(), mined.rules.first_match(table.X)), seed
        passed_over += np.count_nonzero(~mined.maybe_first)
    assert passed_over > 1000


def test_skipping_changes_no_prediction_or_score(random_table):
    kept = every = 0
    for seed in range(400):
        rng = np.random.default_rng(seed)
        table = random_table(rng)
        items, parameters = random_case(rng, table)
        if parameters["maxlen"] == "auto" and not parameters["with_"]:
            parameters["limit"] = int(rng.choice([70, 200, 10**6]))
        plain, quick = Context(), prediction_only_context()
        full, pruned = (first(car(items, context, **parameters), context) for context in (plain, quick))
        X = np.vstack([table.X, rng.permuted(np.tile(table.X, (3, 1)), axis=0)])
        expected, got = full.predict(X), pruned.predict(X)
        assert np.array_equal(expected.labels, got.labels) and np.array_equal(expected.proba, got.proba), seed
        assert full.explain(X) == pruned.explain(X) and plain.facts == quick.facts, seed
        kept, every = kept + len(pruned.rules), every + len(full.rules)
    assert kept < 0.7 * every


@pytest.mark.parametrize("seed", range(40))
def test_a_sweep_gives_what_each_value_gives_alone(seed, random_table):
    rng = np.random.default_rng(seed)
    items, parameters = random_case(rng, random_table(rng))
    if parameters["maxlen"] == "auto" and not parameters["with_"]:
        parameters["limit"] = 100
    arguments = {name.removesuffix("_"): value for name, value in parameters.items()}
    steps = tuple(Step.of("mine", "car", **arguments | {"minsup": minsup}) for minsup in (0.2, 0.01, 0.05))
    shared = {}
    for step in steps:
        together = step(items, Context(siblings=steps, shared=shared))
        assert rule_summaries(together.rules) == rule_summaries(step(items, Context()).rules)


def test_a_sweep_searches_once(random_table, monkeypatch):
    items, searches, run = (
        discretize.none(random_table(np.random.default_rng(1)), Context()),
        [],
        miner.RuleMiner._run,
    )
    monkeypatch.setattr(miner.RuleMiner, "_run", lambda *arguments: searches.append(1) or run(*arguments))
    steps, shared = tuple(Step.of("mine", "car", minsup=minsup) for minsup in (0.1, 0.05, 0.03, 0.01)), {}
    for step in steps:
        step(items, Context(siblings=steps, shared=shared))
    assert len(searches) == 1


@pytest.mark.parametrize(("rows", "rules", "for_class_0"), [(range(7), 74, 54), ([5, 6, 3, 4], 55, 26)])
def test_the_papers_tables(table_of, rows, rules, for_class_0):
    found = mine(table_of(pd.DataFrame([PAPER_TABLE_2[row] for row in rows], columns=list("ABCDy")))).rules
    assert (len(found), len(found.filter(classes="0"))) == (rules, for_class_0)


@pytest.mark.parametrize(
    ("path", "minsup", "maxlen", "rules", "for_rare_class"),
    [
        ("papers/breast.csv", 0.1, "auto", 651, 1),
        ("papers/breast.csv", 0.01, "auto", 5518, None),
        ("papers/german.csv", 0.1, "auto", 3341, 0),
        ("papers/german.csv", 0.05, "auto", 18426, 39),
        ("mining/mushroom.csv", 0.05, 4, 39376, None),
        ("mining/kr-vs-kp.csv", 0.2, 5, 91752, None),
    ],
)
def test_rule_counts_equal_pyfims(shared, table_of, path, minsup, maxlen, rules, for_rare_class):
    table = table_of(pd.read_csv(shared / path).drop(columns="id", errors="ignore"))
    found = mine(table, minsup=minsup, maxlen=maxlen).rules
    assert len(found) == rules
    assert for_rare_class in (None, (found.label == table.class_counts.argmin()).sum())


def test_thresholds_are_inclusive(table_of):
    table = table_of({"x": ["a"] * 100, "y": [0] * 57 + [1] * 43})
    assert len(mine(table, minsup=0.57, minconf=57 / 100).rules) == 1
    assert len(mine(table, minsup=0.571, minconf=0.5).rules) == len(mine(table, minconf=0.571).rules) == 0
    assert (
        len(mine(table_of({"x": ["a"] * 7 + [None] * 93, "y": [0] * 50 + [1] * 50}), minsup=0.07).rules) == 1
    )


def test_repeated_rows_count(table_of):
    rules = mine(table_of({"x": ["c"] * 4, "y": ["no", "yes", "yes", "yes"]})).rules
    assert (rule_summaries(rules), rules.confidence[0]) == ([("x = c → yes", 3, 4)], 0.75)


@pytest.mark.parametrize("context", [Context, prediction_only_context])
def test_auto_takes_the_greatest_length_that_fits(table_of, context):
    table = table_of({f"c{i}": [0, 1] for i in range(200)} | {"y": [0, 1]})
    pairs, noted = 2 * (200 + 200 * 199 // 2), context()
    mine(table, noted, limit=pairs)
    assert noted.facts["maxlen"] == 2 and "at most 2 conditions" in noted.notes[0]
    assert (len(mine(table, limit=pairs).rules), len(mine(table, limit=pairs - 1).rules)) == (pairs, 400)
    with pytest.raises(KimbalError, match="maxlen=3"):
        mine(table, context(), limit=pairs, maxlen=3)
    with pytest.raises(KimbalError, match="limit of 10 rules"):
        mine(table, context(), limit=10)


@pytest.mark.parametrize(("width", "length"), [(15, None), (16, 4), (33, 4), (34, 3), (96, 3), (97, 2)])
def test_auto_keeps_every_rule_of_few_and_the_short_ones_of_many(table_of, width, length):
    """Every set of columns gives a rule for each class."""
    table, context = table_of({f"c{i}": [0, 1] for i in range(width)} | {"y": [0, 1]}), Context()
    rules = mine(table, context).rules
    assert len(rules) == 2 * sum(comb(width, n) for n in range(1, (length or width) + 1))
    assert context.facts.get("maxlen") == length and len(context.notes) == (length is not None)
    in_a_fold = prediction_only_context()
    mine(table, in_a_fold)
    assert in_a_fold.notes == context.notes


def test_a_maxlen_or_a_limit_of_ones_own_finds_the_longer_rules(table_of):
    table = table_of({f"c{i}": [0, 1] for i in range(16)} | {"y": [0, 1]})
    assert len(mine(table, maxlen=16).rules) == len(mine(table, limit=10**7).rules) == 2 * (2**16 - 1)


def test_required_columns_come_on_top_of_the_automatic_length(table_of):
    table = table_of({f"c{i}": [0, 1] for i in range(22)} | {"y": [0, 1]})
    rules = mine(table, with_=tuple(f"c{i}" for i in range(5))).rules
    assert (rules.length.min(), rules.length.max()) == (5, 9)


def test_a_search_without_rules_is_bounded_too(table_of, monkeypatch):
    monkeypatch.setattr(miner, "_MIN_ITEMSET_BUDGET", 10_000)
    context = Context()
    assert (
        len(mine(table_of({f"c{i}": [0, 0] for i in range(100)} | {"y": [0, 1]}), context, limit=1).rules)
        == 0
    )
    assert context.facts["maxlen"] == 2


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"with_": ("agee",)}, "did you mean `age`"),
        ({"without": ("zzz",)}, "no column `zzz`"),
        ({"class_": ("ill",)}, "no class `ill`"),
        ({"with_": ("age",), "without": ("age",)}, "in both"),
        ({"without": ("age", "sex")}, "every column"),
        ({"with_": ("age", "sex"), "maxlen": 1}, "maxlen=2"),
    ],
)
def test_impossible_constraints_are_refused_before_mining(table_of, parameters, message):
    schema = table_of({"age": [1, 2], "sex": ["f", "m"], "y": ["a", "b"]}).schema
    step = Step.of("mine", "car")
    with pytest.raises(KimbalError, match=message):
        step.method.verify(schema, **step.keywords | parameters)


def test_fast_lexsort_equals_numpys():
    rng = np.random.default_rng(0)
    keys = [
        rng.integers(0, 3, 5000),
        rng.choice(rng.integers(0, 2**62, 9), 5000),
        -rng.choice([2**61, 5, 6], 5000),
    ]
    assert np.array_equal(fast_lexsort(keys), np.lexsort(keys))


def test_bit_extraction_for_processors_without_the_instruction():
    from numba import njit

    extract = njit(intrinsics._extract_bits_fallback)
    for word, mask in np.random.default_rng(0).integers(0, 2**64, (100, 2), np.uint64):
        kept = [int(word) >> i & 1 for i in range(64) if int(mask) >> i & 1]
        assert extract(word, mask) == sum(bit << i for i, bit in enumerate(kept))


def test_too_many_conditions_fail_only_the_values_that_need_them(table_of, monkeypatch):
    monkeypatch.setattr(miner, "_MAX_BITS", 1000)
    items, shared = discretize.none(table_of({"x": [0] * 50 + [*range(50)], "y": [0, 1] * 50}), Context()), {}
    steps = tuple(Step.of("mine", "car", mincount=count, minconf=0.5) for count in (20, 1))
    assert rule_summaries(steps[0](items, Context(siblings=steps, shared=shared)).rules) == [
        ("x = 0 → 0", 26, 51)
    ]
    with pytest.raises(KimbalError, match="too many to mine"):
        steps[1](items, Context(siblings=steps, shared=shared))


@pytest.mark.parametrize("seed", range(2))
def test_many_values_and_many_tiny_classes_equal_brute_force(seed, table_of, matches):
    rng = np.random.default_rng(seed)
    y = np.concatenate([rng.integers(2, size=500), np.arange(2, 902)])
    columns = {name: np.minimum(rng.geometric(0.02 if seed % 2 else 0.2, len(y)), 150) for name in "abc"}
    items = discretize.none(table_of(columns | {"y": y}), Context())
    parameters = {"minsup": 0.001, "minconf": 0.6, "maxlen": "auto", "balance": False}
    parameters |= dict.fromkeys(("with_", "without", "class_"))
    assert rule_summaries(car(items, Context(), **parameters).rules) == brute_force(
        items, matches, **parameters
    )


@pytest.mark.parametrize("seed", range(24))
def test_occurrence_lists_give_what_bitsets_give(seed, table_of, monkeypatch):
    rng = np.random.default_rng(seed)
    rows, width = int(rng.choice([500, 4000])), int(rng.integers(2, 9))
    X = np.minimum(rng.zipf(rng.choice([1.1, 1.5]), (rows, width)), rng.choice([20, 5000])).astype(float)
    X[:, -1] = X[:, 0] // 2
    y = np.where(rng.random(rows) < 0.7, X[:, 0], rng.integers(99, size=rows)) % rng.choice([2, 5, 40])
    X[rng.random(X.shape) < rng.choice([0, 0.1, 0.7])] = np.nan
    table = table_of(pd.DataFrame(X).add_prefix("c").assign(y=y))
    items = (
        discretize.quantile(table, Context(), bins=50) if seed % 4 == 0 else discretize.none(table, Context())
    )
    parameters = random_case(rng, table)[1] | {"mincount": int(rng.choice([1, 3, 10]))}
    monkeypatch.setattr(miner, "_MIN_PROJECTED_WORDS", 1)
    monkeypatch.setattr(occurrence_lists, "_MAX_LAYERS", int(rng.choice([1, 2, 5])))
    monkeypatch.setattr(miner, "_MIN_REORDERING_GAIN", seed % 3)
    monkeypatch.setattr(ranking, "_RULES_PER_SORT", 100)
    found = []
    for min_sparsity in (0, 10**9):
        monkeypatch.setattr(miner, "_MIN_SPARSITY", min_sparsity)
        mined = car(items, prediction_only_context() if seed % 2 else Context(), **parameters)
        rules = mined.rules
        found.append(
            (rules.starts, rules.items, rules.label, rules.count, rules.covered, mined.bitset_index.blocks)
        )
    assert all(map(np.array_equal, *found))


def test_more_conditions_than_two_bytes_can_number(table_of):
    columns = {f"c{i}": range(2000) for i in range(35)}
    rules = mine(table_of(columns | {"y": [0, 1] * 1000}), mincount=1, maxlen=1).rules
    assert len(rules) == 70_000 and rules.text(-1) == "c34 = 1999 → 1"


def test_long_rules_return_to_column_order(table_of, monkeypatch):
    """Common values come first, so the miner turns the columns round, and a rule's key takes two words."""
    rng = np.random.default_rng(0)
    X = np.where(rng.random((200, 10)) < np.linspace(0.95, 0.1, 10), 0, rng.integers(1, 200, (200, 10)))
    table = table_of(pd.DataFrame(X).add_prefix("c").assign(y=rng.integers(2, size=200)))
    monkeypatch.setattr(miner, "_MIN_PROJECTED_WORDS", 10**6)
    plain = mine(table, mincount=1, maxlen=10).rules
    monkeypatch.setattr(miner, "_MIN_PROJECTED_WORDS", 1)
    restored, restore = [], ranking._restore_column_order
    monkeypatch.setattr(
        ranking, "_restore_column_order", lambda *arguments: restored.append(1) or restore(*arguments)
    )
    rules = mine(table, mincount=1, maxlen=10).rules
    assert restored and rules.length.max() == 10
    assert np.array_equal(rules.items, plain.items) and np.array_equal(rules.label, plain.label)
