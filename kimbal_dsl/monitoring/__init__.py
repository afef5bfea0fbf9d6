"""Compares new rows with what a model remembers of its training rows."""
