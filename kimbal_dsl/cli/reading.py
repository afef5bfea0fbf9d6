"""The flags that say how a data file is read: one for each parameter of `data`."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kimbal_dsl.core.params import Flag, Names, declared_parameters
from kimbal_dsl.io.options import DataOptions

if TYPE_CHECKING:
    from kimbal_dsl.datasets.dataset import Dataset

_READING_FLAGS = ("delimiter", "decimal", "dates", "header", "names", "skip", "sheet", "encoding", "missing")
_ROLE_FLAGS = (
    "target",
    "positive",
    "drop",
    "keep",
    "categorical",
    "numeric",
    "ordered",
    "edges",
    "id",
    "text",
    "site",
    "ignore",
)


def add_reading_flags(parser: ArgumentParser) -> None:
    """Add the flags on how cells are read."""
    _add_flag_group(parser, "reading", _READING_FLAGS)


def add_link_flags(parser: ArgumentParser) -> None:
    """Add the flags that give new nodes their links."""
    _add_flag_group(parser, "links, for a model that uses `aggregate`", ("edges", "id"))


def add_source_flags(parser: ArgumentParser) -> None:
    """Add the DATA argument, with the flags on columns, links and reading."""
    parser.add_argument("data", metavar="DATA", help="a file, a folder of pages or a sample's name")
    _add_flag_group(parser, "columns and links", _ROLE_FLAGS)
    add_reading_flags(parser)


def _add_flag_group(parser: ArgumentParser, title: str, names: tuple[str, ...]) -> None:
    group, parameters = parser.add_argument_group(title), declared_parameters(DataOptions)
    for name in names:
        kind = parameters[name].kind
        if isinstance(kind, Flag):
            group.add_argument(f"--{name}", action=BooleanOptionalAction, help=kind.text)
        elif isinstance(kind, Names):
            group.add_argument(f"--{name}", action="extend", type=split_commas, metavar="A,B", help=kind.text)
        else:
            group.add_argument(f"--{name}", type=int if name == "skip" else str, help=kind.text)


def split_commas(text: str) -> list[str]:
    """A flag's comma-separated names, which may be quoted as in CSV."""
    import csv

    return next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), []) or [""]


def reading_options(arguments: Namespace) -> DataOptions:
    """The `data` options that the flags set."""
    parameters = declared_parameters(DataOptions)
    values: dict[str, Any] = {}
    for name in (field.name for field in fields(DataOptions)):
        if isinstance(value := getattr(arguments, name, None), list):
            values[name] = tuple(value)
        elif value is not None:
            values[name] = value if isinstance(value, bool) else parameters[name].kind.convert(name, value)
    return DataOptions(**values)


def is_path(text: str) -> bool:
    """Whether the text is a path, and not the bare name of a sample or a named set."""
    import os

    from kimbal_dsl.io.paths import sample_names

    written_as_path = text != Path(text).name or bool(Path(text).suffix)
    return text not in sample_names() and (written_as_path or os.path.exists(text))


def data_path(text: str) -> Path:
    """The file that a DATA argument names. A spec, a model file or a run folder is refused."""
    from kimbal_dsl.io.paths import locate
    from kimbal_dsl.language.file_kinds import check_file_kind

    if is_path(text):
        check_file_kind(Path(text), "a data file")
    return locate(text, Path(), quoted=is_path(text))


def load_dataset(text: str, options: DataOptions) -> "Dataset":
    """Load the file, folder or sample that a DATA argument names."""
    from kimbal_dsl.datasets.loading import load
    from kimbal_dsl.profiling.target import NoClassesError

    data_path(text)  # Refuses a spec or a run that was given as data.
    try:
        return load(text, options, Path(), quoted=is_path(text))
    except NoClassesError as error:
        raise NoClassesError(
            error.cause, error.fix.replace("`target=`", "`--target`"), error.likely
        ) from None
