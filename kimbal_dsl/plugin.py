"""All that a package needs to add a method; docs/extending.md shows how. These names are kept stable."""

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.params import Choice, Count, Flag, Name, Names, Real, Share
from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.decision_list import DecisionList
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.display import Display
from kimbal_dsl.methods.estimators.registration import register
from kimbal_dsl.methods.model import Model, Prediction, Transform
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.sql.builder import SqlBuilder, SqlExpression
from kimbal_dsl.table import Column, Schema, Table

__all__ = [
    "Choice",
    "Column",
    "Context",
    "Count",
    "DecisionList",
    "Display",
    "Flag",
    "Grid",
    "KimbalError",
    "Model",
    "Name",
    "Names",
    "Prediction",
    "Real",
    "RuleTable",
    "Schema",
    "Share",
    "SqlBuilder",
    "SqlExpression",
    "Table",
    "Transform",
    "method",
    "raise_if_cancelled",
    "register",
    "require",
    "require_array",
    "stored",
]
