"""Rule induction by sequential covering: RIPPER and CPAR."""
