"""From a checked tree to the work that it asks for."""
