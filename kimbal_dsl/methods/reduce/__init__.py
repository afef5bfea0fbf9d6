"""Methods that keep fewer columns."""
