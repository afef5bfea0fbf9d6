"""The builder through which models and transforms write themselves as SQL."""
