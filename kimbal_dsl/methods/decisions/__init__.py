"""`decide`: from calibrated probabilities to classes."""
