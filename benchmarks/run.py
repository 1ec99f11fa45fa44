"""Every timing, beside its fastest peer, as one Markdown table.

python benchmarks/run.py [--quick] [TOPIC ...]
"""

import argparse
import importlib

TOPICS = ("fit", "answers", "audit", "sgd", "scale", "commands")


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1e3 * seconds:.3g} ms"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("topics", nargs="*", default=TOPICS, help=", ".join(TOPICS))
    parser.add_argument("--quick", action="store_true", help="small shapes only")
    options = parser.parse_args()
    print("| Job | Shape | riskcert | Peer | Its time | Ratio |\n|---|---|---|---|---|---|")
    for topic in options.topics:
        for job, shape, ours, peer, theirs in importlib.import_module(topic).run(options.quick):
            print(
                f"| {job} | {shape} | {duration(ours)} | {peer} | {duration(theirs)} | {theirs / ours:.1f}x |",
                flush=True,
            )
