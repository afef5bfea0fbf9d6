"""`kimbal report`: a run as one HTML file, or its tables as Markdown, LaTeX or CSV."""
