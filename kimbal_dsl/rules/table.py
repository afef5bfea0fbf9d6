"""A set of rules, kept in columns."""


class RuleTable:
    """Rules in rank order."""
