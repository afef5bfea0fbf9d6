"""The algorithms. Each is declared beside its code and knows nothing of specs, folds or screens."""
