"""Methods for linked data: they see every node and link, and only the known labels."""
