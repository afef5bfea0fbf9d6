"""Rules kept in columns: their conditions, their statistics and the one matcher."""
