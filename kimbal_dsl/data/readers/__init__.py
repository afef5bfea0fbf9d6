"""One module for each file format, from bytes to raw columns. `formats` picks the one."""
