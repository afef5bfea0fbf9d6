"""What results look like, worked out once for the terminal, the dashboard and the report."""
