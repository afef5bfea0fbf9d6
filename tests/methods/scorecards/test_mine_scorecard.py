"""Learning a scorecard: what gets on the card, and what its risks mean."""

from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import kimbal_dsl as kim
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.methods.declare import Context, Step
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.methods.scorecards import subsampling
from kimbal_dsl.methods.scorecards.additive import AdditiveFit, AdditiveTerm, Outcomes
from kimbal_dsl.methods.scorecards.binned_table import BinnedTable
from kimbal_dsl.methods.scorecards.constraints import Constraints
from kimbal_dsl.methods.scorecards.evidence import weigh_evidence
from kimbal_dsl.methods.scorecards.merging import best_partition, simplest_shape
from kimbal_dsl.methods.scorecards.round_cuts import round_cuts
from kimbal_dsl.parsing.dates import date_text
from kimbal_dsl.table import Column, Schema, Table

registry()
LEARNERS = ["scorecard", "boost"]


def table_of(cells, logits, rng, columns=(), weight=None):
    """Rows whose class is drawn from these logits: one for the positive class, or one for each class."""
    logits = np.column_stack([np.zeros(len(logits)), logits]) if logits.ndim == 1 else logits
    y = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    described = {column.name: column for column in columns}
    columns = tuple(described.get(name, Column(name)) for name in cells)
    schema = Schema(columns, "y", tuple("npq"[: logits.shape[1]]), 1)
    return Table.of(np.column_stack(list(cells.values())), y, schema, weight)


def loans(seed=0, rows=6000):
    """A table with a trend, a U, groups, informative gaps, an interaction and noise; and its true logits."""
    rng = np.random.default_rng(seed)
    cells = {name: rng.normal(size=rows) for name in ("rate", "age", "debt", "noise")}
    cells |= {"region": rng.integers(6, size=rows), "owner": rng.integers(2, size=rows)}
    cells["branch"] = rng.integers(30, size=rows)
    gaps = rng.random(rows) < 0.1
    logits = -3 + 0.8 * cells["rate"] + 0.6 * cells["age"] ** 2 + (cells["region"] % 2) + 1.5 * gaps
    logits += 2.5 * ((cells["debt"] > 0.5) & (cells["owner"] == 0))
    cells["income"] = np.where(gaps, np.nan, rng.normal(size=rows))
    sizes = {"region": 6, "owner": 2, "branch": 30}
    columns = [Column(name, tuple(f"{name[0]}{i}" for i in range(n))) for name, n in sizes.items()]
    return table_of(cells, logits, rng, columns), logits


def mine(table, learner="scorecard", context=None, **parameters):
    step = Step.of("mine", learner, **parameters)
    step.verify(table.schema)
    return step(table, context or Context())


def lines(card):
    return [(card.rules.conditions_text(i), card.points[i].tolist()) for i in range(len(card.rules))]


def used(card):
    return {card.rules.schema.columns[j].name for j in card.input_columns()}


def block_points(card, column):
    (block,) = (block for block in card.blocks if block.column == column)
    return card.points[block.start : block.stop, 1]


def test_the_card_holds_the_true_structure_and_nothing_else():
    card = mine(loans()[0])
    texts = [text for text, _ in lines(card)]
    assert used(card) == {"rate", "age", "debt", "region", "owner", "income"}
    assert (np.diff(block_points(card, 0)) > 0).all()
    assert np.diff(np.sign(np.diff(block_points(card, 1)))).tolist().count(2) == 1
    assert [texts[i] for i in card.free_rules] == ["debt > 0.5 and owner = o0"]
    assert "income is missing" in texts
    assert len(block_points(card, 4)) <= 3 and abs(card.points).max() <= 50


@pytest.mark.parametrize("before", ["", "resample smote | ", "resample undersample | "])
def test_risks_are_calibrated_on_new_rows(before):
    table, (new, truth) = loans()[0], loans(1, 30_000)
    risk = kim.estimator(f"{before}mine scorecard").fit(table.X, table.y).predict_proba(new.X)[:, 1]
    slope = LogisticRegression(C=1e6).fit(np.log(risk / (1 - risk))[:, None], new.y).coef_.item()
    assert 0.85 < slope < 1.15 and risk.mean() == pytest.approx(new.y.mean(), rel=0.07)
    assert roc_auc_score(new.y, risk) > roc_auc_score(new.y, truth) - 0.025


def test_lines_chosen_on_a_sample_are_counted_and_scored_on_all_rows(monkeypatch):
    table, (new, _) = loans(rows=30_000)[0], loans(1, 30_000)
    whole = mine(table)
    monkeypatch.setattr(subsampling, "_MAX_ROWS", 12_000)
    card = mine(table)
    assert used(card) == used(whole) and lines(card) != lines(whole)
    assert card.training_totals[:, 1:].sum(0).tolist() == table.class_counts.tolist()
    risk, whole_risk = (model.probabilities(model.totals(new.X))[:, 1] for model in (card, whole))
    assert roc_auc_score(new.y, risk) > roc_auc_score(new.y, whole_risk) - 0.003
    assert risk.mean() == pytest.approx(whole_risk.mean(), rel=0.02)


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_weights_of_a_sample_are_no_evidence(monkeypatch, learner):
    monkeypatch.setattr(subsampling, "_MAX_ROWS", 4000)
    noise_columns = []
    for rng in map(np.random.default_rng, range(6)):
        cells = {f"x{j}": rng.normal(size=20_000) for j in range(11)}
        card = mine(table_of(cells, 3 * cells["x0"] - 6, rng), learner)
        noise_columns += used(card) ^ {"x0"}
    assert len(noise_columns) <= 6


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_sample_keeps_the_rare_rows_and_the_class_shares(monkeypatch, n_classes):
    monkeypatch.setattr(subsampling, "_MAX_ROWS", 10_000)
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=40_000), rng.uniform(1, 2, 40_000)
    table = table_of({"x": x}, np.column_stack([0 * x, x - 6, -x - 2])[:, :n_classes], rng, weight=weight)
    binned = BinnedTable.of(table, Constraints.of(table.schema))
    sample = subsampling.informative_sample(binned)
    assert len(sample.y) < 6500 and (sample.y == 1).sum() == table.class_counts[1]
    assert sample.outcomes.base_logits == pytest.approx(binned.outcomes.base_logits, abs=0.06)


def test_neither_the_seed_nor_the_order_of_the_rows_changes_the_card():
    table = loans(rows=2500)[0]
    shuffled = table.take(np.random.default_rng(0).permutation(len(table)))
    assert lines(mine(table)) == lines(mine(shuffled, context=Context(seed=(7,))))


def test_the_limits_on_size_hold():
    card = mine(loans()[0], columns=3, bins=2, rules=0)
    assert len(used(card)) == 3 and not card.free_rules
    assert all(block.stop - block.start <= 2 for block in card.blocks)
    rng = np.random.default_rng(0)
    cells = {f"x{j}": rng.normal(size=8000) for j in range(15)}
    full = mine(table_of(cells, 0.6 * sum(cells.values()), rng))
    assert len(used(full)) == 12 and 45 <= len(full.rules) <= 50


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("before", ["", "resample oversample | "])
def test_noise_alone_gives_an_empty_card(learner, before):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(800, 12)), rng.random(800) < 0.1
        model = kim.estimator(f"{before}mine {learner}", random_state=0).fit(X, y)
        assert len(model.rules_) == 0
        assert model.predict_proba(X)[:, 1] == pytest.approx(y.mean())


@pytest.mark.parametrize("learner", LEARNERS)
def test_many_weak_columns_are_evidence_together(learner):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(5400, 20))
    y = rng.random(len(X)) < 1 / (1 + np.exp(1.5 - 0.2 * X.sum(1)))
    # No column's correlation with the class reaches 3.3 standard errors, which one alone would need.
    assert abs(np.corrcoef(X[:300].T, y[:300])[-1, :-1]).max() * np.sqrt(300) < 3.3
    model = kim.estimator(f"mine {learner}", random_state=0).fit(X[:300], y[:300])
    assert roc_auc_score(y[300:], model.predict_proba(X[300:])[:, 1]) > 0.56


def test_copies_of_a_noisy_column_are_not_evidence_together():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 5 == 0
    noise = rng.normal(size=400)
    noise += y * (0.25 - noise[y].mean() + noise[~y].mean())  # Two standard errors, as by chance.
    X = noise[:, None] + 0.1 * rng.normal(size=(400, 20))
    assert len(kim.estimator("mine scorecard").fit(X, y).rules_) == 0


def test_a_rare_flag_earns_no_points_by_luck():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(6000, 3)), columns=["a", "b", "c"])
    y = rng.random(6000) < 1 / (1 + np.exp(3 - 0.4 * X.sum(axis=1)))
    # Fifty rows without an event, where three are expected.
    X["flag"] = np.isin(np.arange(6000), np.flatnonzero(~y)[:50]).astype(float)
    assert "flag" not in "".join(kim.estimator("mine scorecard").fit(X, y).rules_.to_frame().conditions)


def test_a_small_hook_on_a_strong_trend_is_no_bend():
    x = np.linspace(-2, 2, 20)
    hooked, weights = np.where(x < -1.7, 0, x), np.full(20, 9.0)
    assert simplest_shape(hooked, weights, hooked).is_monotone
    assert not simplest_shape(hooked, 10 * weights, hooked).is_monotone
    assert not simplest_shape(abs(x) / 2, weights, abs(x) / 2).is_monotone


def test_an_empty_card_says_so():
    rng, context = np.random.default_rng(0), Context()
    mine(table_of({"x": rng.normal(size=500)}, np.zeros(500), rng), context=context)
    assert "card is empty" in context.notes[0]


def test_boost_leaves_noise_out_and_keeps_a_pure_interaction():
    rng = np.random.default_rng(0)
    cells = {f"x{j}": rng.normal(size=3000) for j in range(10)}
    card = mine(table_of(cells, 2 * np.sign(cells["x3"] * cells["x7"]), rng), "boost")
    assert used(card) == {"x3", "x7"}


def test_a_twin_does_not_reverse_a_trend():
    rng = np.random.default_rng(0)
    debt = rng.normal(size=8000)
    cells = {"debt": debt, "twin": debt + 0.4 * rng.normal(size=8000)}
    card = mine(table_of(cells, 2 * debt - 0.8 * cells["twin"] - 2, rng))
    assert used(card) == {"debt"}


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("seed", range(4))
def test_directions_hold_for_any_row(learner, n_classes, seed):
    rng = np.random.default_rng(seed)
    cells = {name: rng.normal(size=1500) for name in "abcd"}
    a, b, c, d = cells.values()
    effects = np.column_stack([a, b, c, a * b, (a > 0) * (c > 0), a**2, np.sin(3 * b), (b > 0) * (d < 0)])
    logits = effects @ rng.normal(0, 1.5, (8, n_classes))
    logits[:, 1] += 1.5 * (a - b)
    cells["a"] = np.where(rng.random(1500) < 0.1, np.nan, a)
    card = mine(table_of(cells, logits, rng), learner, rising=("a",), falling=("b",))
    assert used(card) & {"a", "b"}
    for column, direction in enumerate((1, -1)):
        rows = np.where(rng.random((4000, 4)) < 0.1, np.nan, rng.normal(0, 2, (4000, 4)))
        rows[:, column] = rng.normal(0, 2, 4000)
        moved = rows.copy()
        moved[:, column] += direction * rng.exponential(size=4000)
        assert (card.predict(moved).proba[:, 1] >= card.predict(rows).proba[:, 1] - 1e-12).all()


def test_with_and_without():
    table = loans()[0]
    columns = used(mine(table, without=("rate", "owner"), **{"with": ("noise",)}))
    assert "noise" in columns and not columns & {"rate", "owner"}
    assert not used(mine(table, "boost", without=("rate", "owner"))) & {"rate", "owner"}


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"rising": ("rte",)}, "no column `rte`"),
        ({"falling": ("region",)}, "no order"),
        ({"rising": ("rate",), "falling": ("rate",)}, "both `rising` and `falling`"),
        ({"with": ("rate",), "without": ("rate",)}, "both `with` and `without`"),
        ({"with": ("rate", "age"), "columns": 1}, "allows fewer"),
    ],
)
def test_faulty_constraints_are_errors(parameters, cause):
    with pytest.raises(KimbalError, match=cause):
        Step.of("mine", "scorecard", **parameters).verify(loans(rows=50)[0].schema)


@pytest.mark.parametrize("learner", LEARNERS)
def test_weights_count_but_their_scale_does_not(learner):
    rng = np.random.default_rng(0)
    x, trusted = rng.normal(size=4000), rng.random(4000) < 0.5
    table = table_of({"x": x, "noise": rng.normal(size=4000)}, np.where(trusted, x, -x) - 1, rng)
    weight = np.where(trusted, 8.0, 0.5) * (rng.random(4000) < 0.9)
    small, large = (mine(Table.of(table.X, table.y, table.schema, weight * k), learner) for k in (1, 1024))
    assert lines(small) == lines(large) and used(small) == {"x"}
    risk = small.predict(table.X).proba[:, 1]
    assert np.corrcoef(risk, x)[0, 1] > 0.8
    assert np.average(risk, weights=weight) == pytest.approx(np.average(table.y, weights=weight), abs=1e-3)


def test_weights_that_depend_on_the_class_move_only_the_risks():
    table = loans()[0]
    weight = np.where(table.y == table.schema.positive, 1.0, 10.0)
    card = mine(Table.of(table.X, table.y, table.schema, weight))
    assert lines(card) == lines(mine(table))
    risk = card.predict(table.X).proba[:, 1]
    assert np.average(risk, weights=weight) == pytest.approx(np.average(table.y, weights=weight), abs=1e-3)


def test_many_classes():
    rng = np.random.default_rng(0)
    cells = {name: rng.normal(size=4000) for name in ("a", "b", "noise")}
    logits = np.column_stack([np.zeros(4000), 2 * cells["a"], 2 * cells["b"]])
    table = table_of(cells, logits, rng)
    card, truth = mine(table), np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    assert used(card) == {"a", "b"} and abs(card.predict(table.X).proba - truth).mean() < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_a_sharp_step_stays_one_step(seed):
    rng = np.random.default_rng(seed)
    age = rng.integers(20, 80, 4000)
    card = mine(table_of({"age": age}, 1.5 * (age > 50) - 2, rng))
    steps = np.diff(block_points(card, 0))
    assert card.rules.conditions_text(steps.argmax()).endswith("<= 50") and steps.max() > 0.8 * steps.sum()


def test_ordered_categories_are_cut_along_their_order():
    rng = np.random.default_rng(0)
    grade = rng.integers(7, size=4000)
    table = table_of({"grade": grade}, 2.0 * (grade > 3) - 2, rng, [Column("grade", order=tuple("ABCDEFG"))])
    assert [text for text, _ in lines(mine(table, bins=2))] == ["grade <= D", "grade > D"]


def test_cuts_are_round_and_dates_end_a_month():
    rng = np.random.default_rng(0)
    cuts = round_cuts(np.sort(rng.lognormal(10, 1, 5000)), Column("income"))
    assert len(cuts) > 20 and all(cut == float(f"{cut:.2g}") for cut in cuts)
    days = round_cuts(np.sort(rng.integers(10_000, 20_000, 5000)) * 1.0, Column("issued", is_date=True))
    assert all(date_text(day + 1).endswith("-01") for day in days[1:-1])


def test_the_additive_fit_is_the_peers_ridge_regression():
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=(3, 3000)).astype(np.int16)
    y, weight = (rng.random(3000) < codes.sum(0) / 12).astype(int), rng.uniform(0.5, 2, 3000)
    empty = AdditiveFit.empty(Outcomes(y[None] * 1.0, weight))
    terms = [AdditiveTerm(column, np.eye(4), np.eye(4)) for column in codes]
    fit = AdditiveFit(empty.outcomes, terms, [np.zeros((1, 4))] * 3, empty.intercept)
    features = np.hstack(np.eye(4)[codes])
    peer = LogisticRegression(tol=1e-9).fit(features, y, sample_weight=weight)
    np.testing.assert_allclose(fit.logits[0], peer.decision_function(features), atol=0.04)


def test_the_bayes_factor_is_the_integral_over_the_priors():
    grid, variances = np.linspace(-8, 8, 40_001), np.array([0.1, 1.0])
    prior = (np.exp(-(grid[:, None] ** 2) / 2 / variances) / np.sqrt(2 * np.pi * variances)).mean(1)
    integral = (prior * np.exp(9 * grid - 20 * grid**2 / 2)).sum() * (grid[1] - grid[0])
    evidence = weigh_evidence(np.array([[9.0]]), np.array([[[20.0]]]), variances[:, None])
    assert evidence.log_bayes_factor == pytest.approx(np.log(integral))


@pytest.mark.parametrize("seed", range(5))
def test_merging_agrees_with_brute_force_and_the_peer(seed):
    rng = np.random.default_rng(seed)
    scores, weights = rng.normal(size=9), rng.uniform(1, 5, 9)

    def loss(starts):
        runs = [slice(*pair) for pair in pairwise([*starts, 9])]
        return sum(weights[r] @ (scores[r] - np.average(scores[r], weights=weights[r])) ** 2 for r in runs)

    best = min(([0, *cuts] for cuts in combinations(range(1, 9), 3)), key=loss)
    assert best_partition(scores[None], weights[None], 4, np.zeros(9))[0].tolist() == best
    peer = IsotonicRegression().fit_transform(np.arange(9), scores, sample_weight=weights)
    np.testing.assert_allclose(simplest_shape(scores, weights, scores, (1,)).scores, peer)
