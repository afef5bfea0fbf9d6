"""Rules kept in columns: their conditions, their figures and the one matcher."""
