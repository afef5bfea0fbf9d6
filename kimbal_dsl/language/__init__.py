"""Text to a typed tree, and the checks that a tree must pass."""
