"""The builder through which models and transforms write themselves as SQL."""

DIALECT_NAMES = ("sqlite", "duckdb", "postgres", "mysql", "spark", "bigquery", "snowflake", "tsql")
# The fix wherever a model cannot be written as SQL.
INSTEAD_OF_SQL = "use `--to model` with `kimbal predict`"
