"""Seeded trials in parallel, saved in batches as they finish."""

import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from riskcert.arrays import Floats
from riskcert.errors import InputError
from riskcert.tables import write_file

Measures = dict[str, Any]
# (generator, how many trials) -> a value for each trial, by measure.
Batch = Callable[[np.random.Generator, int], Measures]


def check_design(sizes: Sequence[int], trials: int, delta: float, points: int = 1) -> list[int]:
    """The distinct sizes in order, once the arguments that every experiment has are sound."""
    if not 0 < delta < 1:
        raise InputError(f"delta is {delta}; need 0 < delta < 1.")
    if not 2 <= trials <= 10**6:
        raise InputError(f"trials is {trials}; give a whole number from 2 to 1,000,000.")
    if len(set(sizes)) < points or not all(2 <= n <= 10**8 and n == int(n) for n in sizes):
        raise InputError(f"sizes is {list(sizes)}; give {points} or more whole numbers from 2 to 1e8.")
    return sorted({int(n) for n in sizes})


def each(trial: Callable[[np.random.Generator], Measures], rng: np.random.Generator, count: int) -> Measures:
    """A batch made of single trials."""
    results = [trial(child) for child in rng.spawn(count)]
    return {name: [result[name] for result in results] for name in results[0]}


def _run_batch(key: str, batch: Batch, seed: int, count: int) -> tuple[str, Measures]:
    measures = batch(np.random.default_rng([seed, zlib.crc32(key.encode())]), count)
    return key, {name: np.asarray(values, float).tolist() for name, values in measures.items()}


@dataclass(frozen=True)
class Runner:
    """How trials run. Only `seed` affects the results.

    Attributes:
        jobs: joblib's n_jobs; None follows the `joblib.parallel_config` in force.
        folder: where finished batches are kept, so that the same call resumes.
        progress: called with the batches finished and their total.
    """

    seed: int = 0
    jobs: int | None = None
    folder: str | Path | None = None
    progress: Callable[[int, int], None] | None = None

    def run(
        self,
        experiment: str,
        settings: Mapping[str, Any],
        cells: Mapping[Any, Batch],
        trials: int,
        size: int = 16,
    ) -> dict[Any, dict[str, Floats]]:
        """Every cell's measures over `trials` trials. `settings` holds all else that batches depend on."""
        if self.seed < 0 or self.jobs == 0:
            raise InputError("Give a seed of 0 or more, and jobs of 1 or more, or -1 for every core.")
        firsts = range(0, trials, size)
        tasks = {f"{cell} {at}": (cells[cell], min(size, trials - at)) for cell in cells for at in firsts}
        whole = {**settings, "trials": trials, "seed": self.seed, "version": version("riskcert")}
        store = None if self.folder is None else _open(Path(self.folder) / f"{experiment}-trials", whole)
        places = {key: store / f"{joblib.hash(key)}.json" for key in tasks} if store else {}
        done = {key: _read(path) for key, path in places.items() if path.exists()}
        report = self.progress or (lambda *_: None)
        report(len(done), len(tasks))
        calls = [
            joblib.delayed(_run_batch)(key, batch, self.seed, count)
            for key, (batch, count) in tasks.items()
            if key not in done
        ]
        for key, measures in joblib.Parallel(self.jobs, return_as="generator_unordered")(calls):
            if store:
                write_file(places[key], json.dumps(measures))
            done[key] = measures
            report(len(done), len(tasks))
        return {
            cell: {
                name: np.concatenate([done[f"{cell} {at}"][name] for at in firsts])
                for name in done[f"{cell} 0"]
            }
            for cell in cells
        }


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        raise InputError(f"{path} is damaged. Delete its folder, or choose another.") from None


def _open(store: Path, settings: Mapping[str, Any]) -> Path:
    record, wanted = store / "settings.json", json.loads(json.dumps(settings))
    if not record.exists() and not any(store.glob("*.json")):
        write_file(record, json.dumps(wanted))
    saved = _read(record) if record.exists() else {}
    if changed := sorted(name for name in wanted | saved if saved.get(name) != wanted.get(name)):
        raise InputError(
            f"{store} holds trials with other settings ({', '.join(changed)}). "
            "Choose another folder, or delete it."
        )
    return store
