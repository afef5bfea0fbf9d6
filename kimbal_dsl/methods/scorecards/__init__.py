"""A few weighted rules, shown as a scorecard."""
