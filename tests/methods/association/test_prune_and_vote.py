from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

import kimbal_dsl as kim
from kimbal_dsl.core import serialization
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.engine.fitting import FitState, fit_chains
from kimbal_dsl.methods.association.car import car
from kimbal_dsl.methods.association.first import first
from kimbal_dsl.methods.association.prune import coverage, redundant
from kimbal_dsl.methods.association.weighted import chi2, weighted
from kimbal_dsl.methods.declare import Context, Step
from kimbal_dsl.methods.model import Model
from kimbal_dsl.methods.preprocessing import discretize as discretize
from kimbal_dsl.rules import coverage as coverage_module
from kimbal_dsl.rules import redundancy, votes
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST

DISCRETIZERS = ["none", "none", "quantile", "thresholds"]


def random_settings(rng, table):
    return {
        "minsup": float(rng.choice([0.01, 0.05, 0.2])),
        "minconf": float(rng.choice([0, 0.5, 0.6, 0.8])),
        "maxlen": int(rng.choice([2, 3, 4])),
        "balance": bool(rng.random() < 0.3) and len(table.class_counts) < 5,
    }


@pytest.fixture
def random_rules(random_table):
    def make(seed):
        rng = np.random.default_rng(seed)
        table = random_table(rng, int(rng.choice([5, 40, 200, 1200])))
        items = getattr(discretize, rng.choice(DISCRETIZERS))(table, Context())
        return car(items, Context(), **random_settings(rng, table)), rng

    return make


def texts(rules, positions=None):
    return [rules.text(i) for i in (range(len(rules)) if positions is None else positions)]


def match_matrix(rules, X, matches):
    condition_rows = [matches(rules.conditions, i, X) for i in range(len(rules.conditions))]
    return np.array(
        [np.all([condition_rows[i] for i in rules.items_of(r)], 0) for r in range(len(rules))], bool
    ).reshape(len(rules), len(X))


@pytest.mark.parametrize("seed", range(40))
def test_redundant_equals_brute_force_and_keeps_predictions(seed, random_rules, monkeypatch):
    monkeypatch.setattr(redundancy, "_RULES_PER_CALL", 7)
    monkeypatch.setattr(redundancy, "_MIN_SLOTS", 2)
    mined, rng = random_rules(seed)
    mined = replace(mined, rules=mined.rules.take(np.arange(min(len(mined.rules), 300))))
    rules, c = mined.rules, mined.rules.conditions

    def implies(a, b):
        looser = {AT_MOST: c.value[b] >= c.value[a], ABOVE: c.value[b] <= c.value[a]}.get(
            c.operator[a], a == b
        )
        return looser and (c.column[a], c.operator[a]) == (c.column[b], c.operator[b])

    itemsets = [set(rules.items_of(i).tolist()) for i in range(len(rules))]
    implied = [{b for b in range(len(c)) if implies(a, b)} for a in range(len(c))]
    holds = [set().union(*(implied[a] for a in rule)) for rule in itemsets]
    expected = [i for i in range(len(rules)) if not any(itemsets[j] <= holds[i] for j in range(i))]
    pruned = redundant(mined, Context())
    assert texts(pruned.rules) == texts(rules, expected)
    X = rng.permuted(mined.table.X, axis=0)
    assert np.array_equal(*(first(m, Context()).predict(X).proba for m in (mined, pruned)))


@pytest.mark.parametrize("times", [1, 3])
@pytest.mark.parametrize("seed", range(40))
def test_coverage_equals_brute_force(seed, times, random_rules, matches, monkeypatch):
    monkeypatch.setattr(coverage_module, "_MATCHES_PER_CALL", 20)
    mined, _ = random_rules(seed)
    rules, y, totals = mined.rules, mined.table.y, mined.table.class_counts.tolist()

    def weights(rows):
        counts = np.bincount(y[rows], minlength=len(totals)).tolist()
        return [Fraction(c, max(n, 1) if mined.balanced else 1) for c, n in zip(counts, totals, strict=True)]

    seen, kept, errors, wrong = np.zeros(len(y), int), [], [], 0
    for i, rows in enumerate(match_matrix(rules, mined.table.X, matches)):
        rows = rows & (seen < times)
        if (y[rows] == rules.label[i]).any():
            seen += rows
            wrong, rest = wrong + sum(weights(rows & (y != rules.label[i]))), weights(seen == 0)
            kept.append(i)
            errors.append(wrong + sum(rest) - max(rest))
    if times == 1 and kept:
        kept = kept[: errors.index(min(errors)) + 1]
    assert texts(coverage(mined, Context(), times=times).rules) == texts(rules, kept)


@pytest.mark.parametrize(("name", "support"), [("breast", 0.02), ("german", 0.15)])
def test_coverage_equals_pyarcs_m1(shared, name, support):
    pytest.importorskip("pyarc")
    from pyarc import TransactionDB
    from pyarc.algorithms import M1Algorithm, createCARs

    frame = pd.read_csv(shared / f"papers/{name}.csv").drop(columns="id", errors="ignore").dropna()[:300]
    frame = "v" + frame.astype(str).replace(r"\W", "_", regex=True)
    X, y, spec = frame.iloc[:, :-1], frame.iloc[:, -1], f"mine car(minsup={support}, maxlen=3)"
    mined, model = (kim.estimator(text).fit(X, y) for text in (spec, f"{spec} | prune coverage"))
    # pyARC breaks ties in rank by the order in which it is given the rules.
    given = [
        (
            f"{y.name}:=:{label}",
            [part.replace(" = ", ":=:") for part in text.split(" and ")],
            share,
            confidence,
        )
        for text, label, _, share, confidence, _ in mined.rules_.to_frame().itertuples(False)
    ]
    rows = TransactionDB.from_DataFrame(frame, unique_transactions=True)
    theirs = M1Algorithm(createCARs(given), rows).build()
    assert [{f"{a} = {v}" for a, v in rule.antecedent} for rule in theirs.rules] == [
        set(text.split(" and ")) for text in model.rules_.to_frame()["conditions"]
    ]
    assert theirs.predict_all(rows) == model.predict(X).tolist()


@pytest.mark.parametrize("vote", [weighted, chi2])
@pytest.mark.parametrize("seed", range(25))
def test_votes_equal_brute_force(seed, vote, random_rules, matches, monkeypatch):
    monkeypatch.setattr(votes, "_MAX_SUMS", 1)
    monkeypatch.setattr(votes, "_MATCHES_PER_CALL", 9)
    mined, rng = random_rules(seed)
    model, X = vote(mined, Context()), rng.permuted(mined.table.X, axis=0)
    rules, got = model.rules, model.predict(X)
    points = match_matrix(rules, X, matches) * model.points[:, None]
    sums = np.array([points[rules.label == label].sum(0) for label in range(len(rules.totals))])
    matched = sums.any(0)
    assert np.array_equal(got.labels, np.where(matched, sums.argmax(0), model.default))
    assert np.array_equal(got.rule >= 0, matched) and (model.points >= 1).all()
    if matched.any():
        strongest = (points * (rules.label[:, None] == got.labels)).argmax(0)
        assert np.array_equal(got.rule[matched], strongest[matched])
        row = matched.argmax()
        assert model.explain(X)[row].startswith(rules.text(strongest[row]))
    assert np.allclose(got.proba.sum(1), 1) and (got.proba[:, rules.totals > 0] > 0).all()


def test_chi2_weights_follow_cmars_credit_example(table_of):
    """Of 500 applicants 450 are approved: 12 of the 30 without a job, and 199 of the 200 graduates."""
    y = ["approved"] * 450 + ["rejected"] * 50
    job = ["no"] * 12 + ["yes"] * 438 + ["no"] * 18 + ["yes"] * 32
    degree = ["yes"] * 199 + ["no"] * 251 + ["yes"] + ["no"] * 49
    items = discretize.none(table_of({"job": job, "degree": degree, "y": y}), Context())
    rules = chi2(car(items, Context(), minsup=0.01, maxlen=1), Context()).rules
    weights = dict(zip(texts(rules), rules.weight, strict=True))

    def statistic(*cells):
        return chi2_contingency(np.reshape(cells, (2, 2)), correction=False).statistic

    assert weights["job = no → rejected"] == pytest.approx(
        statistic(18, 12, 32, 438) ** 2 / statistic(30, 0, 20, 450), abs=1e-4
    )
    assert weights["degree = yes → approved"] == pytest.approx(
        statistic(199, 1, 251, 49) ** 2 / statistic(200, 0, 250, 50), abs=1e-4
    )
    assert "degree = no → approved" not in weights  # 84% confident, but below the 90% of all rows.


def test_a_tied_vote_goes_to_the_earlier_class(table_of):
    table = table_of({"a": [1] * 9 + [None] * 9, "b": [None] * 9 + [1] * 9, "y": ["q"] * 9 + ["p"] * 9})
    mined = car(discretize.none(table, Context()), Context())
    for vote in (weighted, chi2):
        assert vote(mined, Context()).predict(np.ones((1, 2))).labels.tolist() == [0]


@pytest.mark.parametrize("weight", [None, 0.0, -1.0, 1e300])
def test_a_model_file_with_bad_weights_is_refused(weight, random_rules, tmp_path):
    model = weighted(random_rules(2)[0], Context())
    rules = replace(model.rules, weight=None if weight is None else np.full(len(model.rules), weight))
    serialization.save(replace(model, rules=rules), tmp_path / "model")
    with pytest.raises(KimbalError, match="rule weights"):
        serialization.load(tmp_path / "model", Model)


def test_skipping_is_exact_for_every_follower_alone_together_and_in_sweeps(random_table):
    step = Step.of
    endings = [
        (step("vote", "first"),),
        (step("vote", "weighted"),),
        (step("vote", "chi2"),),
        (step("prune", "redundant"), step("vote", "weighted")),
        (step("prune", "coverage"), step("vote", "first")),
        (step("prune", "coverage", times=2), step("vote", "chi2")),
    ]
    for seed in range(300):
        rng = np.random.default_rng(seed)
        table = random_table(rng, int(rng.choice([20, 60, 200])))
        if np.count_nonzero(table.class_counts) < 2:
            continue
        discretizer, settings = step("discretize", str(rng.choice(DISCRETIZERS))), random_settings(rng, table)
        miners = [step("mine", "car", **settings | {"minsup": s}) for s in (0.1, 0.01)[: rng.integers(1, 3)]]
        picked = rng.permutation(len(endings))[: rng.integers(1, 3)]
        chains = [(discretizer, miner, *endings[index]) for miner in miners for index in picked]
        X = np.vstack([table.X, rng.permuted(table.X, axis=0)])
        for index, fit in fit_chains(FitState.start(table), chains, (0,), inspected=False):
            plain = table
            for each in chains[index]:
                plain = each(plain, Context())
            assert np.array_equal(fit.output.predict(X).proba, plain.predict(X).proba), seed
            assert fit.output.explain(X) == plain.explain(X), seed


def test_coverage_may_need_a_rule_that_a_general_one_of_another_class_outranks(table_of):
    columns = {
        "a": [1] * 8 + [None] * 6,
        "b": [None] * 6 + [1, 1] + [None] * 6,
        "c": [1] * 6 + [None] * 8,
        "d": [None] * 5 + [1, 1, 1] + [None] * 6,
        "y": ["p"] * 6 + ["q"] * 2 + ["p"] * 6,
    }
    columns["b"][4], columns["b"][8:], columns["d"] = 1, [1] * 2 + [None] * 4, [None] * 14
    items = discretize.none(table_of(columns), Context())
    pruned = car(items, Context(followers=(Step.of("prune", "coverage"),)), minconf=0.65)
    assert texts(coverage(pruned, Context()).rules) == ["c = 1 → p", "a = 1 and b = 1 → q"]
