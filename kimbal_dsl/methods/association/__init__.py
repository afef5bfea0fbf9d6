"""Class association rules: mining them, and predicting with them."""
