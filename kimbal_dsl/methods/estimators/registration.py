"""`register`: declares a scikit-learn classifier or an imbalanced-learn sampler as a method."""

import pickle
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.params import Parameter
from kimbal_dsl.methods.declare import DECLARED, Context, Method
from kimbal_dsl.methods.estimators.calls import estimator_call
from kimbal_dsl.methods.estimators.classifier import fit_classifier, weight_keyword, wrap_fitted
from kimbal_dsl.methods.estimators.fingerprint import Fingerprint, describe
from kimbal_dsl.methods.estimators.parameters import configure, estimator_parameters, with_params
from kimbal_dsl.methods.estimators.sampler import apply_sampler
from kimbal_dsl.methods.model import Model
from kimbal_dsl.methods.registry import import_built_ins, is_built_in, providing_package
from kimbal_dsl.table import Table

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_KEYWORDS = ("let", "tune", "where", "derive")


class EstimatorFunction:
    """A registered method's function. Pickled, it takes the estimator along, and so reaches any worker.

    The estimator is unpickled only when it is fitted, so a worker that lacks its library fails one pipeline.
    """

    def __init__(self, verb: str, estimator: Any, module: str) -> None:
        self.verb, self.estimator, self.__module__ = verb, estimator, module
        self.description = describe(estimator)
        self.libraries = Fingerprint(estimator).libraries
        self._received: bytes | None = None

    @property
    def pickled(self) -> bytes | None:
        """The estimator, with any class from a script or a notebook; None if it cannot be pickled.

        Like the digest, it is made afresh, since a notebook may have changed a value that such a class reads.
        """
        import cloudpickle

        if self.estimator is None:
            return self._received
        try:
            return cloudpickle.dumps(self.estimator)
        except Exception:  # Pickling raises whatever the object does.
            return None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"estimator": None, "_received": self.pickled}

    def __call__(self, table: Table, context: Context, /, **values: Any) -> Model | Table:
        if self.estimator is None:
            self.estimator = self._unpickle()
        return _fit_unfitted(self.verb, self.estimator, table, context, values)

    def _unpickle(self) -> Any:
        fix = "install the same packages on every worker"
        try:
            for name, wanted in self.libraries.items():
                if (found := version(name)) != wanted:
                    raise KimbalError(f"a worker has {name} {found}, against {wanted} here", fix)
            return pickle.loads(self._received or b"")
        except (ImportError, PackageNotFoundError, AttributeError) as error:
            raise KimbalError(f"a worker cannot load the estimator ({error})", fix) from None


@dataclass(frozen=True, eq=False)
class RegisteredMethod(Method):
    """A method whose parameters and help come from an estimator."""

    is_self_contained = True

    function: EstimatorFunction

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return estimator_parameters(self.function.estimator)

    @property
    def text(self) -> str:
        limit = " It is scored, but cannot be exported." if self.verb == "fit" else ""
        return f"The registered `{self.function.description}`.{limit}"

    @property
    def versions(self) -> dict[str, str]:
        """Its libraries' versions, and under `verb.name` what was registered, with a digest of it."""
        function, digest = self.function, Fingerprint(self.function.estimator).digest
        return function.libraries | {f"{self.verb}.{self.name}": f"{function.description} {digest}"}


def register(name: str, estimator: Any) -> None:
    """Make a scikit-learn classifier `fit NAME`, or an imbalanced-learn sampler `resample NAME`.

    Its parameters can then be set, swept and tuned in a spec. An unfitted copy is kept, so later changes to
    `estimator` do not count until it is registered again.
    """
    if not isinstance(name, str) or not _NAME.fullmatch(name) or name in _KEYWORDS:
        raise KimbalError(
            f"{name!r} cannot be a method's name", 'give a plain word first: `kim.register("extra", model)`'
        )
    verb = _verb_of(estimator)
    import_built_ins()
    earlier = DECLARED[verb].get(name)
    if earlier and (is_built_in(earlier) or providing_package(earlier)):
        raise KimbalError(f"`{verb} {name}` is taken", f"choose another name, such as `my_{name}`")
    # The caller's module tells a plugin's method from a script's, as for a decorated function.
    module = sys._getframe(1).f_globals.get("__name__", "__main__")
    with estimator_call(estimator):
        function = EstimatorFunction(verb, with_params(estimator, {}), module)
        takes_weights = verb == "fit" and weight_keyword(estimator) is not None
        gives = "model" if verb == "fit" else "table"
        method = RegisteredMethod(
            verb, name, function, ("table",), gives, f"{verb} {name}", None, takes_weights
        )
        _ = method.parameters  # A worker has them before it has the estimator.
    DECLARED[verb][name] = method


def _verb_of(estimator: Any) -> str:
    if isinstance(estimator, type):
        name = estimator.__name__
        raise KimbalError(f"`{name}` is a class, not an estimator", f"add brackets: `{name}()`")
    if hasattr(estimator, "fit_resample"):
        return "resample"
    # The class is asked too, since some estimators, such as a stack, have these only once fitted.
    if hasattr(estimator, "fit") and {"predict", "predict_proba"} & {*dir(estimator), *dir(type(estimator))}:
        return "fit"
    raise KimbalError(
        f"a `{type(estimator).__name__}` is neither a classifier nor a sampler",
        "give an object with `fit` and `predict_proba`, or with `fit_resample`",
    )


def adapt_product(product: Any, gives: str, table: Table, context: Context) -> Any:
    """What a plugin's function returned, as a `Model` or a `Table` if it is an outside estimator.

    One that is unfitted is treated as a registered one is.
    """
    if gives == "table" and hasattr(product, "fit_resample"):
        return _fit_unfitted("resample", product, table, context, {})
    if gives != "model" or isinstance(product, Model) or not hasattr(product, "fit"):
        return product
    if hasattr(product, "classes_"):
        return wrap_fitted(product, table, context)
    return _fit_unfitted("fit", product, table, context, {})


def _fit_unfitted(
    verb: str, estimator: Any, table: Table, context: Context, values: dict[str, Any]
) -> Model | Table:
    with estimator_call(estimator):
        configured = configure(estimator, values, context.rng)
    fit: Callable[..., Model | Table] = fit_classifier if verb == "fit" else apply_sampler
    return fit(configured, table, context)
