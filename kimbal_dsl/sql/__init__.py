"""The builder through which models and transforms write themselves as SQL."""

DIALECT_NAMES = ("sqlite", "duckdb", "postgres", "mysql", "spark", "bigquery", "snowflake", "tsql")
