"""The names of the new columns, worded to read well in a rule."""

from kimbal_dsl.table import Column, Schema

TEMPLATES = {
    "degree": "number of {via}neighbours",
    "weight": "total link weight",
    "in": "links in",
    "out": "links out",
    "mean degree": "neighbours' mean number of neighbours",
    "least degree": "neighbours' least number of neighbours",
    "greatest degree": "neighbours' greatest number of neighbours",
    "mean": "neighbours' mean {column}",
    "least": "neighbours' least {column}",
    "greatest": "neighbours' greatest {column}",
    "mean 2": "second neighbours' mean {column}",
    "share": "share of neighbours with {category}",
    "share 2": "share of second neighbours with {category}",
    "same": "share of neighbours with the same {column}",
    "label count": "{weight}{via}neighbours {label}",
    "label share": "share of {via}neighbours {label}",
    "label count 2": "{weight}second neighbours {label}",
    "label share 2": "share of second neighbours {label}",
    "label walk 2": "neighbours' mean share of neighbours {label}",
    "label surplus 2": "surplus of second neighbours {label} via {category}",
}
# Classes that only affirm or deny the target's name, and targets whose name says nothing.
_YES = ("1", "yes", "true", "y", "t")
_NO = ("0", "no", "false", "n", "f")
_BLAND_TARGETS = ("y", "label", "class", "target", "outcome", "flag")


def class_phrase(schema: Schema, label: int) -> str:
    """What follows `neighbours`: `that are fraud`, `that are not fraud` or `with grade 2`."""
    name, target = schema.classes[label], schema.target.removeprefix("is_")
    is_answer = name.lower() in (*_YES, *_NO)
    if is_answer and len(schema.classes) == 2 and target.lower() not in _BLAND_TARGETS:
        return f"that are {target}" if name.lower() in _YES else f"that are not {target}"
    return f"that are {name}" if name[:1].isalpha() and not is_answer else f"with {schema.target} {name}"


def indicator_phrase(column: Column, category: int) -> str:
    """`country FR`, or the bare name of a column of 0 and 1. An `=` would run into the rule's own sign."""
    return column.name if column.categories is None else f"{column.name} {column.categories[category]}"
