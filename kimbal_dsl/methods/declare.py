"""How a method is declared. Checking, help, completion, the builder and the reference all read this."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np

from kimbal_dsl.core.params import Nested, Parameter, declared_parameters
from kimbal_dsl.methods.model import Prediction
from kimbal_dsl.methods.preprocessing.ordinal import round_ordinal_cells
from kimbal_dsl.table import Schema, Table

F = TypeVar("F", bound=Callable[..., Any])

# What each verb's methods take and give unless they say otherwise:
#   table      a Table                         transform  a Transform, applied to the rows that follow
#   items      a table with its conditions     rules      mined rules with their training rows
#   graph      a table of nodes with links     model      a Model, which only `decide` may follow
#   labelling  a class for every node, likewise  risks      a model's or a labelling's calibrated Risks
#   decision   a Decision, which ends the pipeline  features  a table of all of a graph's nodes
_VERB_TYPES = {
    "links": ("graph", "graph"),
    "aggregate": ("graph", "features"),
    "reduce": ("table", "transform"),
    "resample": ("table", "table"),
    "discretize": ("table", "items"),
    "mine": ("items", "rules"),
    "prune": ("rules", "rules"),
    "vote": ("rules", "model"),
    "fit": ("table", "model"),
    "decide": ("risks", "decision"),
}
METHOD_VERBS = tuple(_VERB_TYPES)
# Methods by verb, then by name. It is complete only after `registry()`.
DECLARED: dict[str, dict[str, "Method"]] = {verb: {} for verb in METHOD_VERBS}


@dataclass(frozen=True, eq=False)
class Method:
    """One declared method: its function, the kinds of input that it `takes`, and the kind that it `gives`."""

    # Its steps hold it, and take it along when they are pickled, so a worker need not have declared it.
    is_self_contained: ClassVar[bool] = False

    verb: str
    name: str
    function: Callable[..., Any]
    takes: tuple[str, ...]
    gives: str
    example: str
    verify: Callable[..., None] | None
    takes_weights: bool = False

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return declared_parameters(self.function)

    @property
    def text(self) -> str:
        """The help text, which is the function's docstring."""
        return inspect.getdoc(self.function) or ""

    @property
    def summary(self) -> str:
        """The first paragraph of the help, on one line."""
        return " ".join(self.text.partition("\n\n")[0].split())


def method(
    verb: str,
    *,
    name: str = "",
    takes: tuple[str, ...] = (),
    gives: str = "",
    example: str = "",
    verify: Callable[..., None] | None = None,
    takes_weights: bool = False,
) -> Callable[[F], F]:
    """Declare `function(input, context, *, annotated parameters)`; its docstring is its help.

    `example` is one stage, such as `resample smote(k=3)`. `verify(schema, **parameters)` runs before any
    fold, and raises KimbalError where the parameters do not suit the data. `takes_weights` says that
    it honours `Table.weight`; data with `weight=` is refused for a method that does not.
    """

    def declare(function: F) -> F:
        method_name = name or function.__name__
        default_input, default_output = _VERB_TYPES[verb]
        DECLARED[verb][method_name] = Method(
            verb,
            method_name,
            function,
            takes or (default_input,),
            gives or default_output,
            example or f"{verb} {method_name}",
            verify,
            takes_weights,
        )
        return function

    return declare


@dataclass(frozen=True)
class Step:
    """A method with a value for each of its parameters."""

    verb: str
    name: str
    values: tuple[tuple[str, Any], ...]
    own_method: Method | None = field(default=None, repr=False)

    @classmethod
    def of(cls, verb: str, name: str, /, **arguments: Any) -> "Step":
        """A step with defaults for whatever is not given."""
        declared, values = DECLARED[verb][name], []
        for parameter in declared.parameters.values():
            value = arguments.get(parameter.name, parameter.default)
            if isinstance(parameter.kind, Nested) and isinstance(value, str):
                value = value if value in parameter.kind.words else cls.of(parameter.kind.verb, value)
            values.append((parameter.name, value))
        return cls(verb, name, tuple(values), declared if declared.is_self_contained else None)

    @property
    def method(self) -> Method:
        return self.own_method or DECLARED[self.verb][self.name]

    @property
    def keywords(self) -> dict[str, Any]:
        """The values by Python keyword, such as `class_` for the parameter `class`."""
        parameters = self.method.parameters
        return {parameters[name].keyword: value for name, value in self.values}

    def verify(self, schema: Schema) -> None:
        """Raise a KimbalError if the parameters do not suit data of this schema."""
        if self.method.verify:
            self.method.verify(schema, **self.keywords)

    def __call__(self, data: Any, context: "Context") -> Any:
        product = self.method.function(data, context, **self.keywords)
        # A plugin's sampler may take an ordered category for any other number.
        return round_ordinal_cells(product) if isinstance(product, Table) else product


@dataclass
class Context:
    """A step's randomness, its way to tell the user things, and what lets it save work.

    `notes` are sentences for the user. Equal notes are counted across folds, so they should hold no
    figure that varies by fold. `facts` are JSON values, kept from the final fit. After a
    `resample` stage, `unsampled()` gives the training rows as they were before it, in this step's columns.
    A model's method may set `out_of_bag`, which predicts rows of its table, by position, as if it had not
    been fitted on them (NaN where it cannot). That spares calibration its refits. It may set `decision`
    to a step of `decide`, which then applies as if it were written next. On a graph, `groups` and `times`
    rank each node by the columns that keep folds apart, where there are such. On a table, `group_folds(n)`
    may give each row one of n folds that keep its group whole; an `out_of_bag` made from those says so.
    `row_groups` has the group of each training row, as the rows were before any resampling.
    A model's method may set `stand_in` to a step that costs less and is as well calibrated, such as itself
    with fewer trees. Calibration then refits that; a cut-off needs finer risks, and does not.

    The rest may change speed but never a prediction. `inspected` says that the product will be shown or
    counted, not only used to predict. `followers` are the steps that will take it. `siblings` are all
    the steps run on this same input, and `shared` is a scratch space that they have in common.
    """

    seed: tuple[int, ...] = (0,)
    notes: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    inspected: bool = True
    followers: tuple[Step, ...] = ()
    siblings: tuple[Step, ...] = ()
    shared: dict[Any, Any] = field(default_factory=dict)
    unsampled: Callable[[], Table] | None = None
    decision: Step | None = None
    out_of_bag: Callable[[np.ndarray], Prediction] | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    group_folds: Callable[[int], np.ndarray | None] | None = None
    row_groups: np.ndarray | None = None
    out_of_bag_keeps_groups: bool = False
    stand_in: Step | None = None

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def note(self, sentence: str) -> None:
        """Tell the user something, once."""
        if sentence not in self.notes:
            self.notes.append(sentence)
