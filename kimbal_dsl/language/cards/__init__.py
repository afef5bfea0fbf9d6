"""A scorecard as text, in the language of grammar/card.lark: its reader, writer and formatter."""
