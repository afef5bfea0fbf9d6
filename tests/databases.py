"""Loads a table into SQLite, DuckDB, PostgreSQL or MySQL, and queries it.

A test that takes the `database` fixture runs once on each. `.ci/with-databases` starts the two servers.
"""

import os
import sqlite3
import uuid
from contextlib import ExitStack, closing, contextmanager
from datetime import date, timedelta
from decimal import Decimal
from importlib import import_module
from urllib.parse import urlsplit

import pyarrow as pa
import pytest

DIALECTS = ("sqlite", "duckdb", "postgres", "mysql")
DRIVERS = {"sqlite": "sqlite3", "duckdb": "duckdb", "postgres": "psycopg", "mysql": "pymysql"}
SERVER_VARIABLES = {"postgres": "KIMBAL_TEST_POSTGRES", "mysql": "KIMBAL_TEST_MYSQL"}
LOOPBACK = ("127.0.0.1", "::1")

# The SQL type for each kind of Arrow type, in the order of DIALECTS.
SQL_TYPES = {
    pa.types.is_boolean: ("BOOLEAN", "BOOLEAN", "BOOLEAN", "BOOLEAN"),
    pa.types.is_int8: ("INTEGER", "TINYINT", "SMALLINT", "TINYINT"),
    pa.types.is_int32: ("INTEGER", "INTEGER", "INTEGER", "INTEGER"),
    pa.types.is_integer: ("INTEGER", "BIGINT", "BIGINT", "BIGINT"),
    pa.types.is_float32: ("REAL", "FLOAT", "REAL", "FLOAT"),
    pa.types.is_float64: ("REAL", "DOUBLE", "DOUBLE PRECISION", "DOUBLE"),
    pa.types.is_date: ("TEXT", "DATE", "DATE", "DATE"),
    pa.types.is_timestamp: ("TEXT", "TIMESTAMP", "TIMESTAMP", "DATETIME(6)"),
    pa.types.is_duration: ("REAL", "INTERVAL", "INTERVAL", "TIME(6)"),
}


class Database:
    """A connection with a namespace of its own, so that parallel tests can use the same table names."""

    def __init__(self, dialect, connection):
        self.dialect = dialect
        self.connection = connection
        # A DuckDB cursor is another connection, without this one's settings.
        self.cursor = connection if dialect == "duckdb" else connection.cursor()

    @property
    def error(self):
        """The class of the errors that the engine reports."""
        return import_module(DRIVERS[self.dialect]).Error

    def quote(self, name):
        mark = "`" if self.dialect == "mysql" else '"'
        return mark + name.replace(mark, mark * 2) + mark

    def sql_type(self, arrow_type):
        if pa.types.is_decimal(arrow_type):
            return f"DECIMAL({arrow_type.precision}, {arrow_type.scale})"
        for is_kind, names in SQL_TYPES.items():
            if is_kind(arrow_type):
                return names[DIALECTS.index(self.dialect)]
        return "TEXT"

    def load(self, columns, name="data", types=None, quoted=True):
        """Create or replace a table, from anything that `pyarrow.table` takes.

        A column's SQL type follows its Arrow type, unless `types` maps its name to another.
        Without `quoted`, the engine folds the case of the columns' names as it likes.
        """
        table, name = pa.table(columns), self.quote(name)
        definitions = ", ".join(
            f"{self.quote(field.name) if quoted else field.name} "
            f"{(types or {}).get(field.name) or self.sql_type(field.type)}"
            for field in table.schema
        )
        self.execute(f"DROP TABLE IF EXISTS {name}")
        self.execute(f"CREATE TABLE {name} ({definitions})")
        rows = list(zip(*(column.to_pylist() for column in table.columns), strict=True))
        if self.dialect == "duckdb":
            self.connection.from_arrow(table).insert_into(name)
        elif self.dialect == "sqlite":
            marks = ", ".join("?" * table.num_columns)
            rows = [[_sqlite_value(value) for value in row] for row in rows]
            self.cursor.executemany(f"INSERT INTO {name} VALUES ({marks})", rows)
        elif self.dialect == "postgres":
            with self.cursor.copy(f"COPY {name} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        else:
            marks = ", ".join(["%s"] * table.num_columns)
            self.cursor.executemany(f"INSERT INTO {name.replace('%', '%%')} VALUES ({marks})", rows)

    def execute(self, sql):
        self.cursor.execute(sql)

    def query(self, sql):
        """The result as a DataFrame, with the engine's own column names, even where they repeat."""
        import pandas as pd

        self.execute(sql)
        names = [column[0] for column in self.cursor.description]
        return pd.DataFrame(list(self.cursor.fetchall()), columns=names)


def _sqlite_value(value):
    """SQLite has no decimals, dates or durations: they go in as text, ISO 8601 text and seconds."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    return str(value) if isinstance(value, Decimal | date) else value


def _server_arguments(dialect):
    """The host, port, user and password of a server; skips the test if none is named."""
    variable = SERVER_VARIABLES[dialect]
    if not os.environ.get(variable):
        pytest.skip(f"needs a server in {variable}: run the tests through .ci/with-databases")
    url = urlsplit(os.environ[variable])
    if url.hostname not in LOOPBACK or not url.port:
        pytest.fail(f"{variable} must name a throwaway server on 127.0.0.1, with its port", pytrace=False)
    return {"host": url.hostname, "port": url.port, "user": url.username, "password": url.password}


def _open_connection(dialect):
    if dialect == "sqlite":
        return sqlite3.connect(":memory:")
    if dialect == "duckdb":
        import duckdb

        return duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    server = _server_arguments(dialect)
    if dialect == "postgres":
        import psycopg

        return psycopg.connect(**server, dbname="postgres", autocommit=True, prepare_threshold=None)
    import pymysql

    return pymysql.connect(**server, autocommit=True)


@contextmanager
def connect(dialect):
    """An empty Database, dropped afterwards."""
    with ExitStack() as stack:
        database = Database(dialect, stack.enter_context(closing(_open_connection(dialect))))
        if dialect in SERVER_VARIABLES:
            schema = f"kimbal_{uuid.uuid4().hex}"
            is_mysql = dialect == "mysql"
            database.execute(f"CREATE SCHEMA {schema}")
            stack.callback(database.execute, f"DROP SCHEMA {schema}" + ("" if is_mysql else " CASCADE"))
            database.execute(f"USE {schema}" if is_mysql else f"SET search_path TO {schema}")
        yield database


@pytest.fixture(params=DIALECTS)
def database(request):
    """An empty Database of each dialect in turn. Its settings last for the one test."""
    with connect(request.param) as database:
        yield database
