"""What every layer shares: errors, parameter kinds, compiled kernels and safe storage."""
