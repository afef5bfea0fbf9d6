"""The `kimbal` command."""
