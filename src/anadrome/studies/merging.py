"""Earlier audits and studies as one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from anadrome.errors import UserError
from anadrome.reporting.folder import read_results
from anadrome.results import Audit, Study
from anadrome.studies.standings import gather


def merge(sources: Sequence[Path | Audit | Study]) -> Study:
    """Models that share a name are told apart by where they came from. One given twice counts once."""
    if not sources:
        raise UserError("Give at least one folder of an audit or a study.")
    found: list[tuple[str, Audit]] = []
    failures: dict[str, str] = {}
    for source in sources:
        if isinstance(source, Path):
            origin, study = source.resolve().name, read_results(source)
        else:
            origin, study = source.name, source if isinstance(source, Study) else Study(source.name, [source])
        found += [(origin, audit) for audit in study.audits if all(audit != other for _, other in found)]
        failures |= {f"{origin}: {name}": reason for name, reason in study.failures.items()}
    repeats = Counter(audit.name for _, audit in found)
    seen: Counter[str] = Counter()
    audits = []
    for origin, audit in found:
        name = f"{origin}: {audit.name}" if repeats[audit.name] > 1 else audit.name
        seen[name] += 1
        name = name if seen[name] == 1 else f"{name} ({seen[name]})"
        audits.append(replace(audit, name=name, group=audit.group and name.replace(audit.name, audit.group)))
    return gather("comparison", audits, failures)
