"""What every layer shares: errors, parameter kinds, compiled kernels and safe storage."""

import time

# This package loads before any other layer, so a source file changed since may differ from the running code.
IMPORT_TIME = time.time()
