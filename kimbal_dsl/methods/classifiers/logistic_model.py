"""Logistic regression as a fitted model."""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.arithmetic import to_log_odds
from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.serialization import require_array, stored
from kimbal_dsl.methods.classifiers.base import PreprocessedModel
from kimbal_dsl.methods.display import Calibrate, Display, risk_text
from kimbal_dsl.methods.model import Decider, Prediction, Reasons, explain_by_evidence, softmax
from kimbal_dsl.methods.reasons import top_reasons
from kimbal_dsl.parsing.dates import date_text
from kimbal_dsl.rules.conditions import EQUAL, condition_text, value_text
from kimbal_dsl.sql.builder import SqlBuilder, SqlExpression
from kimbal_dsl.table import Column, Schema

# The terms that a row's explanation names.
_MAX_REASONS = 3
# SQL clips no z-score, so `predict` does only where their weighted sum could overflow.
_MAX_Z_SCORE = 1e290


@stored("logistic", prior_correction="prior", preprocessor="design")
@dataclass(frozen=True, eq=False)
class LogisticModel(PreprocessedModel):
    """`weights` is preprocessed columns × present classes; the class with the highest logit wins.

    `prior_correction` moves the logits of a balanced fit back to the table's class mix. `feature_means` is
    the average training row, preprocessed; files of release 0.1.0 lack it.
    """

    is_log_linear = True
    is_readable = True

    weights: np.ndarray
    intercept: np.ndarray
    prior_correction: np.ndarray
    feature_means: np.ndarray | None = None

    def predict(self, X: np.ndarray) -> Prediction:
        logits = self.preprocessor.apply(X, _MAX_Z_SCORE) @ self.weights + self.intercept
        return self.make_prediction(logits, softmax(logits + self.prior_correction))

    def input_columns(self) -> list[int]:
        return self.preprocessor.source_columns(self.weights)

    def degrees_of_freedom(self) -> float:
        return len(self.weights)

    def display(self, schema: Schema, calibrate: Calibrate) -> Display:
        """The intercept, then the coefficients in the columns' own units, from the strongest down."""
        preprocessor, (names, weights, intercept) = self.preprocessor, self._contrasts(schema)
        n_numeric = len(preprocessor.numeric)
        numeric = [schema.columns[column] for column in preprocessor.numeric]
        coefficients = weights.copy()
        coefficients[:n_numeric] /= preprocessor.scale[:, None]
        intercept = intercept - preprocessor.center @ coefficients[:n_numeric]
        terms = [*map(_numeric_term, numeric), *self._indicator_terms(schema)]
        means = list(map(_mean_text, numeric, preprocessor.center.tolist()))
        is_binary = len(names) == 1
        headings = ["coefficient"] if is_binary else names
        rows = [("intercept", *(f"{value:+.4g}" for value in intercept), *("",) * (3 if is_binary else 1))]
        records = [
            {"term": "intercept", "class": name, "coefficient": value, "per_sd": None, "mean": None}
            for name, value in zip(names, intercept.tolist(), strict=True)
        ]
        odds_ratios = self._odds_ratio_texts(coefficients[:, 0])
        strength = abs(weights).max(1)
        strength[n_numeric:] /= 2  # An indicator's standard deviation is at most a half.
        for i in np.argsort(-strength, kind="stable").tolist():
            is_numeric = i < n_numeric
            cells = [terms[i], *(f"{value:+.4g}" for value in coefficients[i])]
            if is_binary:
                cells += [odds_ratios[i], f"{weights[i, 0]:+.2f}" if is_numeric else ""]
            rows.append((*cells, means[i] if is_numeric else ""))
            records += [
                {
                    "term": terms[i],
                    "class": name,
                    "coefficient": float(coefficients[i, k]),
                    "per_sd": float(weights[i, k]) if is_numeric else None,
                    "mean": float(preprocessor.center[i]) if is_numeric else None,
                }
                for k, name in enumerate(names)
            ]
        header = ("term", *headings, *(("odds ratio", "per SD") if is_binary else ()), "mean")
        subject = f"the log odds of {names[0]}" if is_binary else "each class's score"
        table = Grid(
            header, tuple(rows), frozenset(range(1, len(header))), f"Logistic regression for {subject}"
        )
        guide, decision = self._reading_guide(schema, calibrate)
        return Display(table, records, [guide, decision], decision=decision)

    def _odds_ratio_texts(self, coefficients: np.ndarray) -> list[str]:
        """For each term. A category is set against its column's commonest, as a paper would quote it."""
        preprocessor, texts = self.preprocessor, list(map(_odds_ratio_text, coefficients))
        shares = np.zeros(len(texts)) if self.feature_means is None else self.feature_means
        for column in np.unique(preprocessor.columns):
            terms = len(preprocessor.numeric) + np.flatnonzero(preprocessor.columns == column)
            if len(terms) > 1:
                reference = terms[shares[terms].argmax()]
                for i in terms:
                    texts[i] = _odds_ratio_text(coefficients[i] - coefficients[reference])
                texts[reference] = "reference"
        return texts

    def explain_with_schema(self, X: np.ndarray, schema: Schema) -> list[str]:
        return explain_by_evidence(self, X, schema)

    def evidence(self, X: np.ndarray, schema: Schema, labels: np.ndarray) -> list[str]:
        """The terms that moved each row furthest toward its class, from a row of means."""
        names, weights, _ = self._contrasts(schema)
        features = self.preprocessor.apply(X)
        winner = (np.cumsum(self.present) - 1)[labels]
        classes = [schema.classes[label] for label in np.flatnonzero(self.present)]
        if len(names) == 1:
            contributions = features * weights[:, 0]
            toward = contributions * np.where(winner == classes.index(names[0]), 1, -1)[:, None]
        else:
            toward = contributions = features * (weights - weights.mean(1, keepdims=True)).T[winner]
        numeric = [schema.columns[column].name for column in self.preprocessor.numeric]
        indicators = self._indicator_terms(schema)
        terms = np.array(
            [[*(f"{name} {side} average" for name in numeric), *indicators] for side in ("below", "above")],
            object,
        )
        rows, reasons = np.arange(len(X)), np.full(len(X), "", object)
        for rank in range(min(_MAX_REASONS, features.shape[1])):
            best = toward.argmax(1)
            amounts, inverse = np.unique(contributions[rows, best].round(2), return_inverse=True)
            amount_texts = np.array([f" ({amount:+.2f})" for amount in amounts.tolist()], object)
            texts = terms[(features[rows, best] > 0).astype(np.intp), best] + amount_texts[inverse]
            is_reason = (toward[rows, best] > 0) & (amounts[inverse] != 0)
            reasons[is_reason] += "; " + texts[is_reason] if rank else texts[is_reason]
            toward[rows, best] = 0
        reasons[reasons == ""] = "the intercept"
        return reasons.tolist()

    def reasons(self, X: np.ndarray, schema: Schema, labels: np.ndarray, count: int) -> Reasons:
        """A column's contribution is its terms' part of the label's logit, less their average part."""
        preprocessor, columns = self.preprocessor, self.input_columns()
        features = preprocessor.apply(X) - (0.0 if self.feature_means is None else self.feature_means)
        contrasts = np.zeros((len(self.present), len(self.weights)))
        contrasts[self.present] = (self.weights - self.weights.mean(1, keepdims=True)).T
        by_column = np.zeros(X.shape[::-1])
        np.add.at(
            by_column,
            np.concatenate([preprocessor.numeric, preprocessor.columns]),
            (features * contrasts[labels]).T,
        )
        by_column[np.isnan(X).T] = 0
        return top_reasons(by_column[columns].T, X, schema, columns, count)

    def to_sql(self, sql: SqlBuilder) -> SqlExpression:
        """With two classes, it adds the columns `logit` and `risk`."""
        logits, outcomes = self._logits_sql(sql), list(map(sql.label, np.flatnonzero(self.present).tolist()))
        if len(logits) > 1:
            return sql.argmax(logits, outcomes)
        return sql.by_sign(
            self._add_log_odds(sql, logits[0])[0], outcomes, self._positive_position(sql.schema)
        )

    def decision_sql(self, sql: SqlBuilder, decider: Decider) -> SqlExpression:
        logits = self._logits_sql(sql)
        if len(self.present) == 2:
            return decider.from_log_odds(*self._add_log_odds(sql, logits[0]))
        if len(logits) == 1:  # Training saw two of the classes.
            logits.insert(1 - self._positive_position(sql.schema), sql.number(0.0))
        shifts = map(sql.number, self.prior_correction.tolist())
        corrected = [sql.add(pair) for pair in zip(logits, shifts, strict=True)]
        return decider.from_logits(corrected, np.flatnonzero(self.present).tolist())

    def _add_log_odds(self, sql: SqlBuilder, logit: SqlExpression) -> tuple[SqlExpression, float]:
        """Add the columns `logit` and `risk`. Give the first, and what makes it the model's log odds."""
        positive, logit = self._positive_position(sql.schema), sql.add_column("logit", logit)
        shift = float(self.prior_correction[positive] - self.prior_correction[1 - positive])
        sql.add_risk(logit, 1.0, shift)
        return logit, shift

    def _logits_sql(self, sql: SqlBuilder) -> list[SqlExpression]:
        """The logit of each of `_contrasts`."""
        _, weights, intercept = self._contrasts(sql.schema)
        return [self._logit_sql(sql, *pair) for pair in zip(weights.T, intercept.tolist(), strict=True)]

    def _logit_sql(self, sql: SqlBuilder, weights: np.ndarray, intercept: float) -> SqlExpression:
        preprocessor, n_numeric = self.preprocessor, len(self.preprocessor.numeric)
        numeric = zip(
            preprocessor.numeric, weights[:n_numeric] / preprocessor.scale, preprocessor.center, strict=True
        )
        terms = [sql.scale(sql.cell(column, mean), slope, mean) for column, slope, mean in numeric if slope]
        if len(preprocessor.columns):
            pairs = zip(preprocessor.columns, preprocessor.codes, strict=True)
            tests = [sql.condition(column, EQUAL, code) for column, code in pairs]
            terms.append(sql.sum_where(tests, weights[n_numeric:]))
        return sql.add([sql.number(intercept), *terms])

    def _positive_position(self, schema: Schema) -> int:
        """Of two present classes, the position of the positive one; of the later, if neither is."""
        return int(np.flatnonzero(self.present)[0] != schema.positive)

    def _contrasts(self, schema: Schema) -> tuple[list[str], np.ndarray, np.ndarray]:
        """The classes to show, with their weights and intercepts. Of two, one against the other."""
        names = [schema.classes[label] for label in np.flatnonzero(self.present)]
        if len(names) != 2:
            return names, self.weights, self.intercept
        positive = self._positive_position(schema)
        signs = np.array([[-1.0], [1.0]] if positive else [[1.0], [-1.0]])
        return [names[positive]], self.weights @ signs, self.intercept @ signs

    def _indicator_terms(self, schema: Schema) -> list[str]:
        pairs = zip(self.preprocessor.columns.tolist(), self.preprocessor.codes.tolist(), strict=True)
        return [condition_text(schema.columns[column], EQUAL, code, 0) for column, code in pairs]

    def _reading_guide(self, schema: Schema, calibrate: Calibrate) -> list[str]:
        """How the coefficients make a risk, and then how they make a decision."""
        guide = "Add the intercept and each coefficient times its column; an empty cell counts as the mean."
        if len(self.preprocessor.columns):
            guide += " A category's term is 1 where it holds, and 0 for any other."
        if any(column.order for column in schema.columns):
            guide += " A step is from one ordered category to the next."
        if self.n_classes != 2:
            return [guide, "The class with the highest score wins."]
        label = np.flatnonzero(self.present)[self._positive_position(schema)]
        sums = np.outer([0.0, 1.0], np.flatnonzero(self.present) == label)
        risks = calibrate(self.make_prediction(sums, softmax(sums + self.prior_correction)).proba)[:, label]
        at_zero, at_one = map(to_log_odds, risks.tolist())
        guide += " `per SD` is the coefficient for one standard deviation."
        if not np.allclose([at_zero, at_one], [0, 1]):
            guide += f" The calibrated log odds are {at_one - at_zero:.4g} times the sum {at_zero:+.4g}."
        name = schema.classes[label]
        return [guide, f"Predict {name} where the sum is above 0, a risk of {risk_text(risks[0])}."]

    def check_input(self, schema: Schema) -> None:
        super().check_input(schema)
        require_array(self.weights, np.float64, (self.preprocessor.n_features_out, self.n_classes), "weights")
        require_array(self.intercept, np.float64, (self.n_classes,), "intercept")
        require_array(self.prior_correction, np.float64, (self.n_classes,), "prior")
        if self.feature_means is not None:
            require_array(self.feature_means, np.float64, (len(self.weights),), "feature means")


def _numeric_term(column: Column) -> str:
    if column.order is not None:
        return f"{column.name} (steps above {column.order[0]})"
    unit = "days since 1970" if column.is_date else column.unit
    return f"{column.name} ({unit})" if unit else column.name


def _mean_text(column: Column, mean: float) -> str:
    if column.order is not None:
        return f"near {value_text(column, mean)}"
    return date_text(round(mean)) if column.is_date else f"{mean:.6g}"


def _odds_ratio_text(coefficient: float) -> str:
    """Empty where a column's unit is so large that the ratio would say nothing."""
    return f"{np.exp(coefficient):.4g}" if abs(coefficient) < 100 else ""
