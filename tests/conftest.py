import os

# Test processes already fill the cores; a second level of BLAS threads would only spin.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
