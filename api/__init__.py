"""What the data is: frozen structs for each kind, pure helpers, and the CRDs generated from them.

The names below are public, and so are the kinds in `api.core`, `api.rbac` and the other modules
that hold one API group each.
"""

from api.machinery.admission import Policy
from api.machinery.conditions import (
    Condition,
    Conditions,
    ConditionStatus,
    Finding,
    abridged,
    condition_status,
    find_condition,
    with_condition,
    with_conditions,
    without_condition,
)
from api.machinery.model import (
    Json,
    Key,
    Model,
    ObjectMeta,
    Resource,
    child_of,
    manifest,
    metadata_only,
    replace,
    with_metadata,
)
from api.machinery.quantity import Quantity, parse_quantity
from api.machinery.schema import AGE, Column, Int32, Int64, Rule, Schema, condition_column
from api.machinery.selectors import InvalidSelector, LabelSelector
from api.machinery.times import Timestamp, format_time, parse_duration, parse_time

__all__ = [
    "AGE",
    "Column",
    "Condition",
    "ConditionStatus",
    "Conditions",
    "Finding",
    "Int32",
    "Int64",
    "InvalidSelector",
    "Json",
    "Key",
    "LabelSelector",
    "Model",
    "ObjectMeta",
    "Policy",
    "Quantity",
    "Resource",
    "Rule",
    "Schema",
    "Timestamp",
    "abridged",
    "child_of",
    "condition_column",
    "condition_status",
    "find_condition",
    "format_time",
    "manifest",
    "metadata_only",
    "parse_duration",
    "parse_quantity",
    "parse_time",
    "replace",
    "with_condition",
    "with_conditions",
    "with_metadata",
    "without_condition",
]
