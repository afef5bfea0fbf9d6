"""Turning columns into the conditions that rules are made of."""
