"""Decision trees: the one grower, its flat arrays, and the classifiers made of them."""
