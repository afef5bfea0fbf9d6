"""The language server behind `kimbal lsp`."""
