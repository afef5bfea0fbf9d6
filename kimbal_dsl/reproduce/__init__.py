"""Pinned specs: a run written out so that another can repeat it."""
