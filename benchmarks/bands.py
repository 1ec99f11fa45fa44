"""The guaranteed bands on real tables as populations: do they hold, and how wide are they?

The yardstick is the asymptotic band for all rows at once: the sandwich's chi-square ellipsoid.
"""

import numpy as np
from scipy.special import expit
from scipy.stats import chi2
from tightness import TABLES, population

from riskcert import LinearClassifier, certify

N, ALPHA, DRAWS = 20_000, 1e-3, 10


def asymptotic_half_widths(X, y, scores):
    Z, chance = np.column_stack([X, np.ones(len(X))]), expit(scores)
    hessian = (Z.T * chance * (1 - chance)) @ Z / len(Z) + np.diag([ALPHA] * X.shape[1] + [0])
    levers = Z @ np.linalg.inv(hessian)
    variance = np.cov(Z.T * (chance - y)) / N
    rank = np.linalg.matrix_rank(variance)
    return np.sqrt(chi2.ppf(0.95, rank) * np.vecdot(levers @ variance, levers))


if __name__ == "__main__":
    ratios, rng = [], np.random.default_rng(0)
    print(
        "| Table | Width over the asymptotic band's | Draws in which every row's band held |\n|---|---|---|"
    )
    for name, source in TABLES["binary"].items():
        rows = population("binary", *source)
        X, y = rows.X, rows.target > 0
        best = LinearClassifier(alpha=ALPHA).fit(X, y).decision_function(X)
        yardstick, widths, held = asymptotic_half_widths(X, y, best), [], 0
        for seed in range(DRAWS):
            sample = rows.draw(rng, N)
            model = LinearClassifier(alpha=ALPHA).fit(X[sample], y[sample])
            low, high = certify(model, X[sample], y[sample], radius=rows.radius, random_state=seed).bands(X)
            widths.append(np.median((high - low) / 2 / yardstick))
            held += bool(((low <= best) & (best <= high)).all())
        ratios.append(np.median(widths))
        print(f"| {name} | {ratios[-1]:.1f} | {held} of {DRAWS} |", flush=True)
    print(f"| median | {np.median(ratios):.1f} | |")
