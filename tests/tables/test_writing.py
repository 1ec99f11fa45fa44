import csv
import errno
import io
import os
import signal
from pathlib import Path

import polars as pl
import pytest

from riskcert.errors import InputError
from riskcert.tables import atomic_file, csv_text, write_file, write_folder


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_text_stays_text_and_numbers_stay_numbers():
    cells = ["=1+1", " @SUM(A1)", "-2+3", "\tx", "-1", 'a,"b"', None]
    frame = pl.DataFrame({"=name": cells, "'=name": pl.Series(cells, dtype=pl.Categorical), "score": -0.5})
    safe = ["'=1+1", "' @SUM(A1)", "'-2+3", "'\tx", "-1", 'a,"b"', ""]
    rows = list(csv.reader(io.StringIO(csv_text(frame))))
    assert rows == [["'=name", "'=name", "score"], *([cell, cell, "-0.5"] for cell in safe)]
    assert csv_text(frame[:1], header=False) == "'=1+1,'=1+1,-0.5\n"


def test_an_interrupted_file_leaves_the_earlier_one(tmp_path):
    write_file(tmp_path / "a", "old")
    with pytest.raises(KeyboardInterrupt), atomic_file(tmp_path / "a") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"a": "old"}


def test_a_full_disk_leaves_the_earlier_set(tmp_path, monkeypatch):
    write_folder(tmp_path, {"a": "old", "b": b"old"})
    room = [None]

    def fsync(_):
        if not room:
            raise OSError(errno.ENOSPC, "No space left on device")
        room.pop()

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(InputError, match="No space left"):
        write_folder(tmp_path, {"a": "new", "b": "new"})
    assert contents(tmp_path) == {"a": "old", "b": "old"}


def test_ctrl_c_between_renames_waits_for_the_whole_set(tmp_path, monkeypatch):
    replace = Path.replace
    monkeypatch.setattr(Path, "replace", lambda *paths: (replace(*paths), signal.raise_signal(signal.SIGINT)))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore the signal
    try:
        with pytest.raises(KeyboardInterrupt):
            write_folder(tmp_path / "out", {"a": "new", "b": "new"})
    finally:
        signal.signal(signal.SIGINT, previous)
    assert contents(tmp_path / "out") == {"a": "new", "b": "new"}


def test_a_place_that_cannot_be_written(tmp_path):
    (tmp_path / "b").mkdir()
    with pytest.raises(InputError, match="not an ordinary file"):
        write_folder(tmp_path, {"a": "new", "b": "new"})
    assert [path.name for path in tmp_path.iterdir()] == ["b"]
