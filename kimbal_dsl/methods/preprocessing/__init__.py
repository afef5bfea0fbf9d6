"""Changes of columns: standardisation, discretization, PCA and feature selection."""
