"""Decision trees: the C4.5 grower, its flat arrays, and the classifiers made of them."""
