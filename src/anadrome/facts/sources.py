"""Facts from wherever a user has them, and a folder of facts written back."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from anadrome.errors import UserError, unknown
from anadrome.facts.factset import SPLITS, FactSet
from anadrome.facts.generators import GENERATORS
from anadrome.facts.graph import Graph
from anadrome.facts.relations_file import with_relations, write_relations
from anadrome.facts.splits import connected_part, hold_out
from anadrome.facts.tables import facts_of, read_own_table, read_table, write_table
from anadrome.settings import DataSettings
from anadrome.storage import write_text

FactSource = str | os.PathLike[str] | FactSet | Iterable[Sequence[str]]
SUFFIXES = (".tsv", ".csv", ".txt")
STEMS = {"train": ("train",), "valid": ("valid", "validation", "val", "dev"), "test": ("test",)}
RELATIONS_FILE = "relations.toml"


def load_facts(source: FactSource, settings: DataSettings | None = None) -> FactSet:
    """A built-in name, a file, a folder or (subject, relation, object) rows, sampled and split as `settings` say."""
    settings = settings or DataSettings()
    facts = _read(source, settings)
    if settings.sample:
        facts = connected_part(facts, settings.sample, settings.data_seed)
    if settings.holdout or settings.holdout_relations:
        facts = hold_out(facts, settings.holdout_share, settings.data_seed, settings.holdout_relations)
    return facts


def _read(source: FactSource, settings: DataSettings) -> FactSet:
    if isinstance(source, FactSet):
        return source
    if not isinstance(source, str | os.PathLike):
        rows = ([row] if isinstance(row, str) else list(map(str, row)) for row in source)
        return FactSet(facts_of(enumerate(rows, 1), "the facts given", settings.columns))
    path = Path(source)
    if path.is_dir():
        return read_folder(path, settings.columns)
    if path.exists():
        return FactSet(read_table(path, settings.columns), name=path.stem)
    if source in GENERATORS:
        return generate(str(source), settings)
    if path.suffix or len(path.parts) > 1:
        raise UserError(f"There is no file or folder {path}. Check the path.")
    raise unknown("file, folder or built-in fact set", str(source), GENERATORS)


def generate(name: str, settings: DataSettings) -> FactSet:
    if name not in GENERATORS:
        raise unknown("built-in fact set", name, GENERATORS)
    return GENERATORS[name](seed=settings.data_seed, **({"size": settings.size} if settings.size else {}))


def read_folder(folder: Path, columns: str | None = None) -> FactSet:
    """A folder of splits, or the facts of a model that we saved."""
    if (folder / "anadrome.json").exists() and (folder / "facts").is_dir():
        return _read_splits(folder / "facts", read_own_table)
    return _read_splits(folder, lambda path: read_table(path, columns))


def _read_splits(folder: Path, read: Callable[[Path], Graph]) -> FactSet:
    tables = sorted(path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES and path.name[0] != ".")
    found = {split: [path for path in tables if path.stem.lower() in STEMS[split]] for split in SPLITS}
    if len(tables) == 1 and not any(found.values()):
        found["train"] = tables
    if not found["train"]:
        raise UserError(f"{folder} has no train.tsv. Add one, or give the path of the facts file itself.")
    for paths in found.values():
        if len(paths) > 1:
            raise UserError(f"{folder} has both {paths[0].name} and {paths[1].name}. Keep one of them.")
    train, valid, test = (read(paths[0]) if paths else Graph() for paths in found.values())
    facts = FactSet(train, valid, test, name=folder.resolve().name)
    return with_relations(facts, folder / RELATIONS_FILE) if (folder / RELATIONS_FILE).exists() else facts


def write_folder(facts: FactSet, folder: Path) -> None:
    for split in SPLITS:
        if graph := facts.split(split):
            write_text(folder / f"{split}.tsv", write_table(graph))
    write_text(folder / RELATIONS_FILE, write_relations(facts))
