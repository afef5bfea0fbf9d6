"""The expressions of `where` and `derive`: their tree, operators, type checker and evaluator."""
