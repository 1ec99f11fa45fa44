"""The default guarantee: cross-fitting, a bet on each fold, and a search over every possible best model.

docs/proofs/certificate.md has the proof.
"""

from riskcert.certificates.crossfit.proof import Claim, prove

__all__ = ["Claim", "prove"]
