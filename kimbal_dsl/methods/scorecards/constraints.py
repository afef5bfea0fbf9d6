"""An expert's knowledge: monotone constraints, and columns that a card must or must not use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.params import Names
from kimbal_dsl.rules.table import lookup_positions
from kimbal_dsl.table import Schema

Rising = Annotated[tuple[str, ...] | None, Names("Columns in which more never lowers the risk", of="column")]
Falling = Annotated[tuple[str, ...] | None, Names("Columns in which more never raises the risk", of="column")]
Without = Annotated[tuple[str, ...] | None, Names("Columns that the card may not use", of="column")]


@dataclass(frozen=True, eq=False)
class Constraints:
    """For each column: `directions` is 1 for rising, -1 for falling, else 0; the other two are masks."""

    directions: np.ndarray
    required: np.ndarray
    excluded: np.ndarray

    @classmethod
    def of(cls, schema: Schema, **names: Sequence[str] | None) -> Self:
        """From the names given as `rising`, `falling`, `with_` and `without`, or a KimbalError."""
        known = [column.name for column in schema.columns]
        masks = {word: np.zeros(len(known), np.bool_) for word in ("rising", "falling", "with_", "without")}
        for word, mask in masks.items():
            mask[list(lookup_positions(names.get(word) or (), known, "column"))] = True
        for first, second in (("rising", "falling"), ("with_", "without")):
            if (both := masks[first] & masks[second]).any():
                raise KimbalError(
                    f"`{known[both.argmax()]}` is in both `{first.rstrip('_')}` and `{second}`",
                    "keep it in one of them",
                )
        for word in ("rising", "falling"):
            if (unordered := masks[word] & schema.categorical).any():
                name = known[unordered.argmax()]
                raise KimbalError(
                    f"`{word}` names `{name}`, whose categories have no order",
                    f'give them one on `data`: `ordered=["{name}"]` sorts them, as in A < B < C, '
                    f'and `ordered=["{name}: low < high"]` sets another',
                )
        if known and masks["without"].all():
            raise KimbalError("`without` names every column", "leave at least one column for the card")
        return cls(masks["rising"].astype(np.int64) - masks["falling"], masks["with_"], masks["without"])


def verify_constraints(schema: Schema, **parameters: Any) -> None:
    """Raise a KimbalError for constraints that do not suit the schema, or contradict each other."""
    n_required = np.count_nonzero(Constraints.of(schema, **parameters).required)
    if n_required > parameters.get("columns", n_required):
        raise KimbalError(
            f"`with` names {n_required} columns, and `columns={parameters['columns']}` allows fewer",
            f"write `columns={n_required}` or more",
        )


def implied_signs(rule: np.ndarray, directions: np.ndarray) -> set[int]:
    """The signs that a rule's tests demand of its points. With both, no points would keep the directions."""
    # A threshold test passes the bins from the first, or else up to the last. `is missing` passes bin 0.
    signs = {
        int(directions[column]) * (1 if low > 1 else -1)
        for column, low, high, _ in rule.tolist()
        if column >= 0 and high > 0
    }
    return signs - {0}


def output_signs(outputs: np.ndarray, positive: int) -> np.ndarray:
    """1 for the positive class's output, else -1: its risk rises where its logit rises and no other does."""
    return np.where(outputs == positive, 1, -1)
