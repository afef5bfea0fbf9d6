"""The dashboard: write a spec, watch it run, and read the result, in a terminal."""
