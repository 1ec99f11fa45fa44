"""The page that maps the paper to the code names things that exist."""

import re
from pathlib import Path

from riskcert import theory

HERE = Path(__file__).parent
PAGE = (HERE.parents[1] / "docs" / "paper.md").read_text(encoding="utf-8")


def test_each_label_is_paired_with_its_function():
    pairs = re.findall(r"^\|[^|`]*\| `(\w+)` \| `(\w+)` \|", PAGE.partition("## Result by result")[2], re.M)
    assert len(pairs) > 30
    assert [theory.lookup(label).__name__ for label, _ in pairs] == [function for _, function in pairs]


def test_each_named_test_exists():
    source = "".join(path.read_text(encoding="utf-8") for path in HERE.glob("test_*.py"))
    assert set(re.findall(r"`(test_\w+)", PAGE)) <= set(re.findall(r"def (test_\w+)", source))
