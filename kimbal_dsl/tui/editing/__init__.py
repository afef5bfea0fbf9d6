"""What the editor needs that draws nothing: the file being written, and its checking."""
