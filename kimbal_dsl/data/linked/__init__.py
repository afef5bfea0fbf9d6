"""Linked data: nodes with their content, and the links between them."""
