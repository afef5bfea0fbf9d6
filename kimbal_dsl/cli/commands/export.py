"""Write a run's model as SQL, a portable file or a card, or its graph with the predicted classes."""

import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from kimbal_dsl.cli.arguments import add_force_flag
from kimbal_dsl.cli.models import MODEL_MARK, LoadedModel, add_model_arguments, find_model
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.outputs import first_line_pattern, write_output
from kimbal_dsl.sql import DIALECT_NAMES

_DEFAULT_FILES = {"model": "model.kimbal", "graphml": "graph.graphml"}
# How an earlier export, which may be replaced, begins.
_SQL_MARK = b"-- Written by kimbal export.\n"
_GRAPH_MARK = rb'<\?xml version="1.0" encoding="utf-8"\?>\n<graphml .*<key [^>]*attr.name="predicted"'


def configure(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "--to",
        required=True,
        choices=("sql", "model", "card", "nodes", "graphml"),
        help="a SELECT; a file for `kimbal predict`; a scorecard as text to read and edit; "
        "or linked data's predicted nodes, as CSV or in a graph",
    )
    parser.add_argument("--table", default="data", help="the table that the SQL reads (default: data)")
    parser.add_argument(
        "--dialect",
        choices=DIALECT_NAMES,
        help="the database that runs the SQL (default: one statement for SQLite, DuckDB and PostgreSQL)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="where to write; else model.kimbal, graph.graphml, or for text standard output",
    )
    add_force_flag(parser)


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.cli.output import print_message

    loaded, kind, out = find_model(arguments), arguments.to, arguments.out
    if arguments.dialect and kind != "sql":
        raise KimbalError(f"`--dialect` does not apply to `--to {kind}`", "leave it out, or use `--to sql`")
    if loaded.is_transductive and kind in ("sql", "model", "card"):
        raise KimbalError(
            "this pipeline labels the nodes of its own graph, so it has no model for other rows",
            "use `--to nodes` or `--to graphml`",
        )
    if (
        out is None
        and kind in _DEFAULT_FILES
        and (out := Path(_DEFAULT_FILES[kind])).exists()
        and not arguments.force
    ):
        raise KimbalError(f"`{out}` is already there", "name another file with `--out`, or add `--force`")
    if out is not None and out.exists() and out.resolve().is_relative_to(arguments.run.resolve()):
        raise KimbalError(f"`{out}` is part of what is being exported", "name another file")
    content = _export_bytes(loaded, kind, arguments.table, arguments.dialect)
    if kind == "sql" and arguments.dialect is None:
        print_message("Name your database with `--dialect` for faster, and often shorter, SQL.")
    if out is None:
        sys.stdout.write(content.decode())
        return 0
    if kind == "sql":
        content = _SQL_MARK + content
    if kind == "card" and out.is_file() and not arguments.force:
        _keep_edited_card(out)
    mark = {"model": MODEL_MARK, "graphml": _GRAPH_MARK}.get(kind) or first_line_pattern(content)
    write_output(out, content, f"an earlier `kimbal export --to {kind}`", mark, force=arguments.force)
    print_message(f"Wrote {out}")
    return 0


def _keep_edited_card(path: Path) -> None:
    """Refuse to replace a card unless it is an export that nobody has changed."""
    from kimbal_dsl.language.cards.reader import read_card, read_card_source
    from kimbal_dsl.language.cards.writer import card_text
    from kimbal_dsl.language.file_kinds import is_card_file

    if not is_card_file(path) or not path.stat().st_size:
        return
    with suppress(KimbalError):
        source = read_card_source(path)
        if re.search(r'checksum="[0-9a-f]+"', source.text) and card_text(read_card(source)) == source.text:
            return
    raise KimbalError(
        f"`{path}` was written or changed by hand, so it is left alone",
        "name another file with `--out`, or add `--force` to replace it",
    )


def _export_bytes(loaded: LoadedModel, kind: str, table: str, dialect: str | None) -> bytes:
    from kimbal_dsl.core.serialization import save
    from kimbal_dsl.render.markup import csv_text
    from kimbal_dsl.store.node_labels import label_columns, read_labels, write_graphml

    if kind == "sql":
        return loaded.pipeline.to_sql(table, dialect).encode()
    if kind == "card":
        from kimbal_dsl.language.cards.writer import card_text

        return card_text(loaded.pipeline).encode()
    if kind == "model":
        return _capture_file(lambda path: save(loaded.pipeline, path))
    if loaded.run is None or (data := loaded.run[0].stored_data(loaded.run[1])).links is None:
        raise KimbalError(f"`--to {kind}` needs a run on linked data", "use `--to sql` or `--to model`")
    labels = read_labels(*loaded.run, data)
    if kind == "graphml":
        return _capture_file(lambda path: write_graphml(path, data, labels))
    columns = label_columns(data, labels)
    return csv_text(list(columns), zip(*columns.values(), strict=True)).encode()


def _capture_file(write: Callable[[Path], None]) -> bytes:
    """The bytes that `write` puts in a file."""
    with TemporaryDirectory() as folder:
        write(path := Path(folder, "export"))
        return path.read_bytes()
