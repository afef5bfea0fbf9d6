"""Gradient-boosted trees: `fit gbm`."""
