"""Write a run's model as SQL or as one portable file, or its graph with the predicted classes."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from kimbal_dsl.cli.models import Found, add_model, found_model
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.files import write_text

_FILES = {"model": "model.kimbal", "graphml": "graph.graphml"}


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument(
        "--to",
        required=True,
        choices=("sql", "model", "nodes", "graphml"),
        help="a SELECT, a file for `kimbal predict`, or linked data's predicted nodes as CSV or in a graph",
    )
    parser.add_argument("--table", default="data", help="the table that the SQL reads (default: data)")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="where to write; else model.kimbal, graph.graphml, or for text standard output",
    )


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.cli.output import tell

    found, kind, out = found_model(arguments), arguments.to, arguments.out
    if found.labels_nodes and kind in ("sql", "model"):
        raise KimbalError(
            "this pipeline labels the nodes of its own graph, so it has no model for other rows",
            "use `--to nodes` or `--to graphml`",
        )
    if out is None and kind in _FILES and (out := Path(_FILES[kind])).exists():
        raise KimbalError(f"`{out}` is already there", f"name another file, or replace it with `--out {out}`")
    if out is not None:
        _require_place(out, arguments.run)
    text = _written(found, kind, arguments.table, out)
    if out is None:
        sys.stdout.write(text)
        return 0
    if text:
        write_text(out, text)
    tell(f"Wrote {out}")
    return 0


def _require_place(out: Path, source: Path) -> None:
    if (out.exists() and not out.is_file()) or not out.parent.is_dir():
        raise KimbalError(f"`{out}` cannot be written", "name a plain file in a folder that exists")
    if out.exists() and out.resolve().is_relative_to(source.resolve()):
        raise KimbalError(f"`{out}` is part of what is being exported", "name another file")


def _written(found: Found, kind: str, table: str, out: Path | None) -> str:
    """The text of the export, or nothing where it went straight to `out`."""
    from kimbal_dsl.core.stored import save
    from kimbal_dsl.export.sql import to_sql
    from kimbal_dsl.runs.linked import label_columns, read_labels, write_graphml
    from kimbal_dsl.views.formats import csv_text

    if kind == "sql":
        return to_sql(found.pipeline, table)
    if kind == "model" and out:
        save(found.pipeline, out)
        return ""
    if found.run is None or (data := found.run[0].stored_data(found.run[1])).links is None:
        raise KimbalError(f"`--to {kind}` needs a run on linked data", "use `--to sql` or `--to model`")
    labels = read_labels(*found.run, data)
    if kind == "graphml" and out:
        write_graphml(out, data, labels)
        return ""
    columns = label_columns(data, labels)
    return csv_text(list(columns), zip(*columns.values(), strict=True))
