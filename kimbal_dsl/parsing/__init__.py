"""Parses the text of cells into numbers, dates and categories."""
