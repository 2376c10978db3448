"""The `moorage` command: argument parsing and printing."""

import os

# As NumPy loads, each of OpenBLAS's threads would otherwise spin for a tenth of a second.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
