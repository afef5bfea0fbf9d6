"""A generalized additive model on binned columns, fitted by Newton's method under Gaussian priors.

It has the outputs and the loss of `objective`, but sums its Hessian from cross-tabulations of bins, so a step
costs rows × terms² whatever the number of coefficients, and no matrix of features is held.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.methods.scorecards.histograms import add_crosstabs, add_scores, histogram, histograms
from kimbal_dsl.methods.scorecards.objective import logits_to_proba, newton_step
from kimbal_dsl.rules.table import offsets_from_lengths

# A fit ends when its next step would gain less than this, in nats, or after so many steps.
_TOLERANCE = 0.05
# Or less than this share of what it has gained so far, which spares steps where the rows are many.
_RELATIVE_TOLERANCE = 1e-3
_MAX_STEPS = 25
# No step moves a bin's score by more, in logits: Newton's method overshoots where a class is rare.
_MAX_SCORE_CHANGE = 3.0
# A step that raises the loss is halved, up to this many times.
_MAX_HALVINGS = 8


def effective_weights(y: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """Weights divided by their design effect (Rao and Scott), so that their scale changes nothing.

    The log likelihood then has the curvature that the sandwich variance of a weak effect implies. Where the
    weights are unrelated to the class, they sum to Kish's effective sample size.
    """
    if weight is None:
        return np.ones(len(y))
    weight = weight / weight.max()
    shares = np.bincount(y, weight) / weight.sum()
    squared_errors = (1 - 2 * shares + shares @ shares)[y] + 1e-300
    return weight * (squared_errors @ weight) / (squared_errors @ weight**2)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The classes to fit. `target` is outputs × rows, of probabilities, and `weight` is in effective rows."""

    target: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray, outputs: np.ndarray, weight: np.ndarray | None) -> Self:
        return cls((y == outputs[:, None]).astype(np.float64), effective_weights(y, weight))

    @property
    def base_logits(self) -> np.ndarray:
        """The logits of the classes' shares."""
        shares = self.target @ self.weight / self.weight.sum()
        return np.log(shares / (1 - shares) if len(shares) == 1 else shares)


@dataclass(frozen=True, eq=False)
class AdditiveTerm:
    """A column or a rule in the model. Row i scores `basis[codes[i]] @ coef`, with `basis` bins × functions.

    `precision` is the inverse of the coefficients' prior covariance. `signs` (outputs × functions) holds a
    coefficient at or above 0 where it is 1, and at or below 0 where it is -1. A column's term has `column`
    and the `prior_weights` of its `Evidence`; a rule's has `rule`, as `split_search` describes it.
    """

    codes: np.ndarray
    basis: np.ndarray
    precision: np.ndarray
    signs: np.ndarray | None = None
    column: int = -1
    prior_weights: np.ndarray | None = None
    rule: np.ndarray | None = None

    @property
    def columns(self) -> list[int]:
        return [self.column] if self.rule is None else self.rule[:, 0].tolist()


class AdditiveFit:
    """The posterior mode of `terms`, and the Laplace approximation around it.

    `coefs` has each term's coefficients, as outputs × functions. `logits`, `gradient` and `hessian` are
    outputs × rows. `known_information` is the log loss's Hessian at `start`, for all terms but the last.
    """

    def __init__(
        self,
        outcomes: Outcomes,
        terms: list[AdditiveTerm],
        start: list[np.ndarray],
        intercept: np.ndarray,
        known_information: np.ndarray | None = None,
    ) -> None:
        self.outcomes, self.terms = outcomes, terms
        constant = AdditiveTerm(
            np.zeros(len(outcomes.weight), np.int16), np.ones((1, 1)), np.full((1, 1), 1e-6)
        )
        self._terms = [constant, *terms]
        self._codes = np.array([term.codes for term in self._terms])
        self._starts = offsets_from_lengths(np.array([len(term.basis) for term in self._terms]))
        edges = offsets_from_lengths(np.array([len(term.precision) for term in self._terms])).tolist()
        self._slices = [slice(*pair) for pair in pairwise(edges)]
        self._basis, self._precision = np.zeros((self._starts[-1], edges[-1])), np.zeros((edges[-1],) * 2)
        self._signs = np.zeros((len(intercept), edges[-1]))
        for term, first_bin, functions in zip(self._terms, self._starts, self._slices, strict=False):
            self._basis[first_bin : first_bin + len(term.basis), functions] = term.basis
            self._precision[functions, functions] = term.precision
            self._signs[:, functions] = 0 if term.signs is None else term.signs
        coef = np.hstack([intercept[:, None], *start])
        self._minimize(np.where(coef * self._signs < 0, 0, coef), known_information)
        self.intercept, self.coefs = self._coef[:, 0], [self._coef[:, part] for part in self._slices[1:]]
        self._covariance: np.ndarray | None = None

    @classmethod
    def empty(cls, outcomes: Outcomes) -> Self:
        """The fit of the intercept alone."""
        return cls(outcomes, [], [], outcomes.base_logits)

    def with_term(self, term: AdditiveTerm) -> Self:
        """The fit with one more term."""
        start = [*self.coefs, np.zeros((len(self.logits), len(term.precision)))]
        return type(self)(self.outcomes, [*self.terms, term], start, self.intercept, self._information)

    def without_term(self, index: int) -> Self:
        terms, coefs = list(self.terms), list(self.coefs)
        del terms[index], coefs[index]
        return type(self)(self.outcomes, terms, coefs, self.intercept)

    def intercept_for(self, outcomes: Outcomes) -> np.ndarray:
        """The intercept for rows like these whose classes have other shares."""
        return self.intercept + outcomes.base_logits - self.outcomes.base_logits

    def scores(self, index: int) -> np.ndarray:
        """What a term adds to the logits in each of its bins: outputs × bins."""
        return self.coefs[index] @ self.terms[index].basis.T

    @property
    def covariance(self) -> np.ndarray:
        """The posterior covariance of all the coefficients: outputs × functions × functions."""
        if self._covariance is None:
            self._covariance = np.linalg.inv(self._information + self._precision)
        return self._covariance

    def likelihood_of_new(self, codes: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The score and the information for a new term's coefficients at 0, with the others integrated out.

        They are outputs × functions, and outputs × functions × functions.
        """
        crosstabs = np.zeros((len(self.hessian), self._starts[-1], len(basis)))
        for hessian, crosstab in zip(self.hessian, crosstabs, strict=True):
            add_crosstabs(self._codes, self._starts, codes, hessian, crosstab)
        cross = self._basis.T @ (crosstabs @ basis)
        regression = self.covariance @ cross
        information = (basis.T * crosstabs[:, :1]) @ basis - cross.transpose(0, 2, 1) @ regression
        score = histogram(codes, len(basis), self.gradient) @ basis
        return score - (self._score[:, None] @ regression)[:, 0], information

    def likelihood_of(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The same for a term of the model, as if it were new."""
        part = self._slices[index + 1]
        posterior_precision = np.linalg.inv(self.covariance[:, part, part])
        score = (posterior_precision @ self._coef[:, part, None])[..., 0]
        return score, posterior_precision - self.terms[index].precision

    def _minimize(self, coef: np.ndarray, known_information: np.ndarray | None) -> None:
        self._move_to(coef)
        self._differentiate(known_information)
        first_loss = self.loss
        for _ in range(_MAX_STEPS):
            raise_if_cancelled()
            step = newton_step(self._information + self._precision, self._score, self._coef, self._signs)
            tolerance = max(_TOLERANCE, _RELATIVE_TOLERANCE * (first_loss - self.loss))
            if (step * self._score).sum() / 2 < tolerance:
                return
            step /= max(abs(step @ self._basis.T).max() / _MAX_SCORE_CHANGE, 1)
            coef, loss = self._coef, self.loss
            for halvings in range(_MAX_HALVINGS):
                self._move_to(coef + step / 2**halvings)
                if self.loss < loss:
                    break
            self._differentiate()

    def _move_to(self, coef: np.ndarray) -> None:
        """Set the coefficients, and with them the logits, their derivatives and the penalised loss."""
        target, weight = self.outcomes.target, self.outcomes.weight
        self._coef, self.logits = coef, np.zeros(target.shape)
        for scores, logits in zip(coef @ self._basis.T, self.logits, strict=True):
            add_scores(self._codes, self._starts, scores, logits)
        proba = logits_to_proba(self.logits)
        self.gradient, self.hessian = weight * (target - proba), weight * proba * (1 - proba)
        # The log of the softmax's denominator, from the likeliest class, which cannot underflow.
        if len(target) == 1:
            log_sum = np.maximum(self.logits[0], 0) - np.log(0.5 + abs(proba[0] - 0.5))
        else:
            log_sum = self.logits.max(0) - np.log(proba.max(0))
        self.log_loss = float((log_sum - (target * self.logits).sum(0)) @ weight)
        self.loss = self.log_loss + float(((coef @ self._precision) * coef).sum() / 2)

    def _differentiate(self, known_information: np.ndarray | None = None) -> None:
        """Set the log posterior's gradient in the coefficients, and the log loss's Hessian."""
        starts, n_outputs = self._starts, len(self.hessian)
        self._score = histograms(self._codes, starts, self.gradient) @ self._basis
        self._score -= self._coef @ self._precision
        upper = np.zeros((n_outputs, *self._precision.shape))
        first_unknown = 0
        if known_information is not None:
            first_unknown, known = len(self.terms), slice(self._slices[-1].start)
            upper[:, known, known] = known_information / 2
        for index in range(first_unknown, len(self._terms)):
            term, part = self._terms[index], self._slices[index]
            # Against the earlier terms. The first is the constant, whose row is this term's own histogram.
            n_earlier = max(index, 1)
            crosstabs = np.zeros((n_outputs, starts[n_earlier], len(term.basis)))
            for hessian, crosstab in zip(self.hessian, crosstabs, strict=True):
                add_crosstabs(self._codes[:n_earlier], starts, term.codes, hessian, crosstab)
            earlier_basis = self._basis[: starts[n_earlier], : part.start]
            upper[:, : part.start, part] = earlier_basis.T @ (crosstabs @ term.basis)
            upper[:, part, part] = (term.basis.T * crosstabs[:, :1]) @ term.basis / 2
        self._information = upper + upper.transpose(0, 2, 1)
