"""Infers what each column holds, and applies a fitted schema to new rows."""
