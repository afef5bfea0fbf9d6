"""kimbal."""
