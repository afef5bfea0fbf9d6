"""Calls into an outside estimator: on one thread, with its faults and warnings put in kimbal's terms."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import one_line
from kimbal_dsl.core.thread_limits import limit_thread_pools
from kimbal_dsl.methods.declare import Context

# Some libraries add paragraphs of advice to an error.
_MAX_MESSAGE = 300


@contextmanager
def estimator_call(estimator: Any, context: Context | None = None) -> Iterator[None]:
    """Turn any error into a KimbalError. With `context`, a failure to converge becomes a note."""
    name = type(estimator).__name__
    try:
        with limit_thread_pools(), _quiet_log(estimator), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield
    except (KimbalError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        if os.environ.get("KIMBAL_DEBUG"):
            raise
        message = one_line(str(error).strip())[:_MAX_MESSAGE].rstrip(".")
        raise KimbalError(
            f"`{name}` raised {type(error).__name__}{f': {message}' if message else ''}",
            "check its parameters; KIMBAL_DEBUG=1 shows the traceback",
        ) from error
    if context and any(warning.category.__name__ == "ConvergenceWarning" for warning in caught):
        context.note(f"`{name}` did not converge; give it more iterations, or a scaler before it.")


@contextmanager
def _quiet_log(estimator: Any) -> Iterator[None]:
    """Only warnings from a library that prints its own log, as smote-variants does for each step of a fit."""
    logger = logging.getLogger(type(estimator).__module__.partition(".")[0])
    level = logger.level
    if logger.handlers and not os.environ.get("KIMBAL_DEBUG"):
        logger.setLevel(max(level, logging.WARNING))
    try:
        yield
    finally:
        logger.setLevel(level)
