"""Samplers: methods that add or remove training rows."""
