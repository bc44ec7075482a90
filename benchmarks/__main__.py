"""python -m benchmarks [NAME] [--json]"""

import json as json_format
from dataclasses import asdict

import cyclopts

from benchmarks import bilinear, edits, exact_match, linear, rome, training
from benchmarks.contest import Disagreement, Row

CONTESTS = {
    "train": training.single_facts,
    "documents": training.documents,
    "finetune": training.fine_tuning,
    "eval": exact_match.contests,
    "bilinear": bilinear.contests,
    "linear": linear.contests,
    "edits": edits.contests,
    "rome": rome.contests,
}


def main(name: str | None = None, /, *, json: bool = False) -> None:
    """Time anadrome and a peer in turn, check that they agree, and print the median ratio and peak memory.

    Args:
        name: train, documents, finetune, eval, bilinear, linear, edits or rome. By default all.
        json: Print a list of rows as JSON.
    """
    if name not in (None, *CONTESTS):
        raise SystemExit(f"Unknown benchmark {name!r}. Choose from: {', '.join(CONTESTS)}.")
    rows = []
    for contest in (contest for key, contests in CONTESTS.items() if name in (None, key) for contest in contests()):
        try:
            rows.append(contest.run())
        except Disagreement as error:
            raise SystemExit(f"{contest.name}: the two sides disagree: {error}.") from None
        if not json:
            print(_shown(rows[-1]), flush=True)
    if json:
        print(json_format.dumps(list(map(asdict, rows)), indent=1))


def _shown(row: Row) -> str:
    return (
        f"{row.name}: {row.work}; threads: {row.threads}\n"
        f"  {'anadrome':<32}{row.seconds:>8.2f} s {row.peak_gb:>5.1f} GB\n"
        f"  {row.peer:<32}{row.peer_seconds:>8.2f} s {row.peer_peak_gb:>5.1f} GB\n"
        f"  {'median ratio':<32}{row.ratio:>8.2f}   ({min(row.ratios):.2f} to {max(row.ratios):.2f})\n"
        f"  {row.agreement}"
    )


if __name__ == "__main__":
    cyclopts.run(main)
