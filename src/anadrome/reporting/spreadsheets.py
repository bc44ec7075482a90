"""Results as tidy CSV: one row an observation."""

import csv
import io
from collections.abc import Callable, Iterable
from typing import Any

from anadrome.results import Audit, Study, plain_data

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
SHEETS: dict[str, Callable[[Audit], Iterable[Any]]] = {
    "accuracy": lambda audit: audit.evaluation.accuracies,
    "one-way": lambda audit: audit.evaluation.one_way,
    "probes": lambda audit: audit.probing.scores,
    "edits": lambda audit: audit.trials.scores,
    "learning": lambda audit: audit.checks,
    "distances": lambda audit: audit.probing.directions.distances,
    "differences": lambda audit: audit.probing.directions.separations,
    "head-matches": lambda audit: audit.probing.head_matches,
    "head-ablations": lambda audit: audit.probing.head_ablations,
}


def spreadsheets(study: Study) -> dict[str, str]:
    """The text of each CSV file that has any rows."""
    sheets = {}
    for name, records in SHEETS.items():
        rows = [_row(audit, record, name) for audit in study.audits for record in records(audit)]
        if rows:
            text = io.StringIO()
            writer = csv.DictWriter(text, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
            sheets[name] = text.getvalue()
    return sheets


def _row(audit: Audit, record: Any, sheet: str) -> dict[str, Any]:
    row = {"model": audit.name, **plain_data(record)}
    row |= row.pop("score", {}) | row.pop("mean", {})
    if sheet == "probes":
        row["by_construction"] = audit.probing.by_construction
    # A leading apostrophe keeps a spreadsheet from running a name as a formula.
    return {key: f"'{v}" if isinstance(v, str) and v.startswith(FORMULA_STARTS) else v for key, v in row.items()}
