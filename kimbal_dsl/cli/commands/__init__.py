"""One module for each command, with `configure(parser)` and `execute(arguments) -> exit status`.

Its docstring is its help. It imports what is heavy inside `execute`, so that `--help` stays quick.
"""
