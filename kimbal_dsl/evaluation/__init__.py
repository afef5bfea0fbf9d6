"""Metrics, their intervals, and comparisons between pipelines."""
