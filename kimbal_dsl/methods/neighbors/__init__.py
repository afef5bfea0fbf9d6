"""Rows as points: their distances, nearest neighbours and clusters."""
