"""Finds, downloads and reads files into columns of raw cells."""
