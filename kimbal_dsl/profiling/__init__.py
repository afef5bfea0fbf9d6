"""Data profiling: identifiers, target leakage and duplicate rows."""
