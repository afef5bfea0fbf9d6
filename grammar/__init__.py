"""The Lark grammar of the .kim language."""
