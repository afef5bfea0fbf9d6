"""Draws grids and charts as text, Markdown, LaTeX and SVG. It knows nothing of runs."""
