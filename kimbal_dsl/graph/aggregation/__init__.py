"""Neighbor aggregation: columns that describe each node by its place, its neighbors and their labels."""
