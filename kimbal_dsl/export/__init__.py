"""Fitted models and their output, written for other programs."""
