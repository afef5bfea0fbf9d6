"""Linked data as methods see it: sparse links, neighbour relations and their statistics."""
