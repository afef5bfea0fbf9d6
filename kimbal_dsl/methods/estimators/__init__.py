"""Adapters for outside estimators: scikit-learn classifiers and imbalanced-learn samplers."""
