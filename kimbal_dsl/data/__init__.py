"""Tables and graphs, and the readers that encode files into them."""
