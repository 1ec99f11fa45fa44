"""Experiments on populations whose truth is known exactly."""

from riskcert.lab.certifiers import CERTIFICATES, Certificate, Draw
from riskcert.lab.coverage import coverage
from riskcert.lab.gaps import gaps
from riskcert.lab.moments import moments
from riskcert.lab.populations import Population, logistic_population, noise_family, table_population
from riskcert.lab.rates import rates
from riskcert.lab.records import Study
from riskcert.lab.stability import stability
from riskcert.lab.trials import Runner
from riskcert.lab.weighted import weighted

__all__ = [
    "CERTIFICATES", "Certificate", "Draw", "Population", "Runner", "Study", "coverage", "gaps",
    "logistic_population", "moments", "noise_family", "rates", "stability", "table_population", "weighted",
]  # fmt: skip
