"""scikit-learn's classifiers. What they learn is kept as plain arrays, so model files outlive its releases."""
