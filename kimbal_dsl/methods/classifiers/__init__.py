"""scikit-learn's classifiers. What they learn is kept as arrays, so model files outlive its releases."""
