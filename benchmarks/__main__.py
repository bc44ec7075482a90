"""python -m benchmarks [NAME] [--json]"""

import json as json_format
from dataclasses import asdict

import cyclopts

from benchmarks import train

BENCHMARKS = {"train": train.compare}


def main(name: str | None = None, /, *, json: bool = False) -> None:
    """Time anadrome and a peer in turn, check that they agree, and print the median ratio.

    Args:
        name: train. By default all.
        json: Print a list of rows as JSON.
    """
    if name not in (None, *BENCHMARKS):
        raise SystemExit(f"Unknown benchmark {name!r}. Choose from: {', '.join(BENCHMARKS)}.")
    rows = [row for key, compare in BENCHMARKS.items() if name in (None, key) for row in compare()]
    if json:
        print(json_format.dumps([asdict(row) for row in rows], indent=1))
        return
    for row in rows:
        print(f"{row.name}: {row.work}")
        print(f"  {'anadrome':<22}{row.ours:>10,.0f} {row.unit}")
        print(f"  {row.peer_name:<22}{row.peer:>10,.0f} {row.unit}")
        print(f"  {'median ratio':<22}{row.ratio:>10.2f}x  ({row.agreement})")


if __name__ == "__main__":
    cyclopts.run(main)
