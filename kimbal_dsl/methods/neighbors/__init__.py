"""Distances between rows, nearest-neighbor search and clustering."""
