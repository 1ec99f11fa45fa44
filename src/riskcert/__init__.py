"""Train a linear model and prove how close it is to the one unlimited data would give."""
