"""Linked data as methods see it: sparse links, neighbor relations and their statistics."""
