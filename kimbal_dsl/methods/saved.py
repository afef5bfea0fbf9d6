"""`fit saved`: a model that was fitted before, used as it is."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.params import Name, Names
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.model import Model, Prediction
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.table import Table


@dataclass(frozen=True)
class SavedFile:
    """An opened model, which takes the place of its name in the step once the plan meets its data.

    Only the hash is compared and printed, and so it is what cache keys hold.
    """

    sha256: str
    name: str = field(compare=False, repr=False)
    path: Path = field(compare=False, repr=False)
    pipeline: FittedPipeline = field(compare=False, repr=False)


@dataclass(frozen=True, eq=False)
class SavedModel(Model):
    """A whole pipeline in a model's place. It is never stored: the engine takes `pipeline` out again."""

    is_prefitted = True

    pipeline: FittedPipeline

    def predict(self, X: np.ndarray) -> Prediction:
        return self.pipeline.predict(X)

    @property
    def is_readable(self) -> bool:
        return self.pipeline.model.is_readable

    def rule_table(self) -> RuleTable | None:
        return self.pipeline.model.rule_table()

    def rule_count(self) -> int | None:
        return self.pipeline.model.rule_count()


@method("fit", example='fit saved("approved.card")', takes_weights=True)
def saved(
    table: Table,
    context: Context,
    *,
    file: Annotated[
        SavedFile | str | None, Name("A model file, a card or a run folder", "model's path", positional=True)
    ] = None,
    pipeline: Annotated[str | None, Name("Which of a run's pipelines; else its best", "name")] = None,
    sha256: Annotated[tuple[str, ...], Names("The hash that the model's file must have", "hash")] = (),
) -> SavedModel:
    """A saved model, scored on newly labelled rows with no refit.

    It reads the rows as `kimbal predict` does, and keeps its own risks and cut-off. `compare` sets it against
    a challenger, and `expect` makes it a gate. The path starts from the spec's folder.
    """
    if not isinstance(file, SavedFile):
        raise KimbalError(
            "a saved model can only be a pipeline of its own in a run", "in Python, `kim.load` opens one"
        )
    return SavedModel(file.pipeline)
