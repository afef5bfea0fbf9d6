"""The parameters of the `data` verb."""

from dataclasses import dataclass
from typing import Annotated, Any

from kimbal_dsl.core.params import Choice, Count, Flag, Name, Names, Share

NameList = tuple[str, ...]


@dataclass(frozen=True)
class DataOptions:
    """How to read one source.

    Two fields are no parameters: `prepare` holds the steps of `where` and `derive`, and `shared_by` the
    columns of each `links shared`.
    """

    target: Annotated[str | None, Name("The column to predict; else the declared or last one", "column")] = (
        None
    )
    positive: Annotated[str | None, Name("The class of interest; else the rarest", "class")] = None
    weight: Annotated[str | None, Name("The column of how many cases each row stands for", "column")] = None
    prevalence: Annotated[
        float | None,
        Share("The positive class's share in the population, if not that in the rows", whole=False),
    ] = None
    use: Annotated[NameList, Names("The only columns to learn from", "column")] = ()
    drop: Annotated[NameList, Names("Columns to leave out", "column")] = ()
    keep: Annotated[NameList, Names("Columns to use although they would be left out", "column")] = ()
    categorical: Annotated[NameList, Names("Numeric columns to read as categories", "column")] = ()
    numeric: Annotated[NameList, Names("Columns to read as numbers, whatever else they hold", "column")] = ()
    ordered: Annotated[
        NameList, Names("Columns of ordered categories, as `grade` or `size: S < M < L`", "column")
    ] = ()
    missing: Annotated[
        NameList | None, Names("The words that mean a missing cell; `bp: 999` adds one for a column", "word")
    ] = None
    sheet: Annotated[str | None, Name("The sheet of a workbook", "sheet name")] = None
    encoding: Annotated[str | None, Name("The text encoding; else UTF-8", "codec name")] = None
    delimiter: Annotated[
        str | None, Name("What parts the cells: a character, `tab` or `space`", "delimiter")
    ] = None
    decimal: Annotated[str | None, Name("The decimal mark, `point` or `comma`", "decimal mark")] = None
    dates: Annotated[str | None, Choice("The order of day, month and year", ("dmy", "mdy", "ymd"))] = None
    header: Annotated[bool | None, Flag("Whether the first row names the columns")] = None
    names: Annotated[NameList, Names("A name for each column, in place of any header", "name")] = ()
    skip: Annotated[int | None, Count("The number of lines above the table", 0, 100_000)] = None
    guards: Annotated[
        bool | None, Flag("Whether to look for repeated subjects, time, copies and leaked columns; else true")
    ] = None
    sha256: Annotated[NameList, Names("The hash that each file must have", "hash")] = ()
    id: Annotated[str | None, Name("Linked data: the column of node ids", "column")] = None
    text: Annotated[NameList, Names("Linked data: columns of free text", "column")] = ()
    edges: Annotated[str | None, Name("Linked data: the file of links", "path")] = None
    site: Annotated[str | None, Name("Linked data: the one site of a page folder to read", "site")] = None
    ignore: Annotated[NameList, Names("Linked data: classes whose nodes only carry links", "class")] = ()
    prepare: tuple[Any, ...] = ()  # Of `RowStep`, whose module would load NumPy for `--help`.
    shared_by: tuple[NameList, ...] = ()
