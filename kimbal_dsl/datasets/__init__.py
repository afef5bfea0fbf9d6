"""Loads a source into a Dataset: its encoded table, any links, and a report of how it was read."""
