"""Runs a study: folds, workers and events. It knows nothing of who listens."""
