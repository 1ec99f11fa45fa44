"""Guarantees: one module, or one package, for each kind."""
