"""Data profiling: column roles, the target, leakage, and the structure that folds must respect."""
