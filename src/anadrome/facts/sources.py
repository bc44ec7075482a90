"""Facts from wherever a user has them, and a folder of facts written back."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from anadrome.errors import UserError, unknown
from anadrome.facts.factset import SPLITS, FactSet
from anadrome.facts.generators import GENERATORS
from anadrome.facts.graph import Graph
from anadrome.facts.pairs import SPLIT_WORDS, holds_pairs, read_pairs, write_pairs
from anadrome.facts.records import facts_of_records, read_lines, write_lines
from anadrome.facts.relation_sets import read_relation_sets
from anadrome.facts.relations_file import with_relations, write_relations
from anadrome.facts.splits import connected_part, hold_out, thinned
from anadrome.facts.tables import facts_of, read_own_table, read_table, write_table
from anadrome.settings import DataSettings, GeneratorSettings
from anadrome.storage import write_text

FactSource = str | os.PathLike[str] | FactSet | Iterable[Sequence[str]]
SUFFIXES = (".tsv", ".csv", ".txt", ".jsonl")
RELATIONS_FILE, DOCUMENTS_FILE = "relations.toml", "documents.jsonl"
WORLD = Path(__file__).with_name("world")
BUILT_IN = (*GENERATORS, WORLD.name)


def load_facts(source: FactSource, settings: DataSettings | None = None) -> FactSet:
    """A built-in name, a file, a folder, a DataFrame or rows of facts, sampled and split as `settings` say."""
    settings = settings or DataSettings()
    facts = _read(source, settings)
    if settings.relations_file:
        facts = with_relations(facts, Path(settings.relations_file))
    if settings.sample:
        facts = connected_part(facts, settings.sample, settings.data_seed)
    if settings.thin:
        facts = thinned(facts, settings.thin)
    if settings.holdout or settings.holdout_relations:
        facts = hold_out(facts, settings.holdout_share, settings.data_seed, settings.holdout_relations)
    if not facts.train:
        raise UserError(f"{facts.name} has no training facts. Give rows of subject, relation and object.")
    return facts


def _read(source: FactSource, settings: DataSettings) -> FactSet:
    if isinstance(source, FactSet):
        return source
    if hasattr(source, "notna"):
        return _read_frame(source, settings.columns)
    if not isinstance(source, str | os.PathLike):
        rows = ([row] if isinstance(row, str) else list(map(str, row)) for row in source)
        return FactSet(facts_of(enumerate(rows, 1), "the facts given", settings.columns))
    path = Path(source)
    if path.is_dir():
        return read_folder(path, settings.columns)
    if path.exists():
        return _read_file(path, settings.columns)
    if source in BUILT_IN:
        return generate(str(source), settings, settings.data_seed)
    if path.suffix or len(path.parts) > 1:
        raise UserError(f"There is no file or folder {path}. Check the path.")
    raise unknown("file, folder or built-in fact set", str(source), BUILT_IN)


def _read_frame(frame: Any, columns: str | None) -> FactSet:
    """A missing value must not become the name "nan"."""
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return replace(facts_of_records(enumerate(records, 1), "the DataFrame", columns), name="facts")


def _read_file(path: Path, columns: str | None) -> FactSet:
    if holds_pairs(path):
        return read_pairs([path], path.stem)
    if path.suffix.lower() == ".jsonl":
        return facts_of_records(read_lines(path), str(path), columns)
    if path.suffix.lower() == ".json":
        return read_relation_sets([path], path.stem)
    return FactSet(read_table(path, columns), name=path.stem)


def generate(name: str, settings: GeneratorSettings, seed: int) -> FactSet:
    if name not in BUILT_IN:
        raise unknown("built-in fact set", name, BUILT_IN)
    naming = {key: value for key in ("first_names", "hyphenate") if (value := getattr(settings, key))}
    if naming and name != "family":
        raise UserError(f"--first-names and --hyphenate are settings of the family graph, and not of {name}.")
    if name == WORLD.name:
        if settings.size:
            raise UserError("The world facts have one size. Leave --size out, or take a part with --sample.")
        return read_folder(WORLD)
    return GENERATORS[name](seed=seed, **naming, **({"size": settings.size} if settings.size else {}))


def read_folder(folder: Path, columns: str | None = None) -> FactSet:
    """A folder of splits, of prompts or of relation files, or the facts of a model that we saved."""
    own = (folder / "anadrome.json").exists() and (folder / "facts").is_dir()
    folder = folder / "facts" if own else folder
    name = folder.resolve().name
    files = sorted(path for path in folder.iterdir() if path.is_file() and path.name[0] != ".")
    tables = [path for path in files if path.suffix.lower() in SUFFIXES and path.name != DOCUMENTS_FILE]
    if pairs := list(filter(holds_pairs, tables)):
        facts = read_pairs(pairs, name)
    elif not tables and (sets := [path for path in files if path.suffix.lower() == ".json"]):
        facts = read_relation_sets(sets, name)
    else:
        facts = _read_splits(folder, tables, read_own_table if own else None, columns)
    if (folder / DOCUMENTS_FILE).exists():
        facts = replace(facts, documents=tuple(_read_documents(folder / DOCUMENTS_FILE)))
    return with_relations(facts, folder / RELATIONS_FILE) if (folder / RELATIONS_FILE).exists() else facts


def _read_splits(
    folder: Path, tables: list[Path], read_own: Callable[[Path], Graph] | None, columns: str | None
) -> FactSet:
    found = {split: [path for path in tables if SPLIT_WORDS.get(path.stem.lower()) == split] for split in SPLITS}
    if len(tables) == 1 and not any(found.values()):
        found["train"] = tables
    if not found["train"]:
        raise UserError(f"{folder} has no train.tsv. Add one, or give the path of the facts file itself.")
    graphs, aliases = [], dict[str, tuple[str, ...]]()
    for paths in found.values():
        if len(paths) > 1:
            raise UserError(f"{folder} has both {paths[0].name} and {paths[1].name}. Keep one of them.")
        if paths and paths[0].suffix.lower() == ".jsonl":
            part = _read_file(paths[0], columns)
            graphs.append(part.train)
            aliases.update(part.aliases)
        else:
            graphs.append(Graph() if not paths else read_own(paths[0]) if read_own else read_table(paths[0], columns))
    return FactSet(graphs[0], graphs[1], graphs[2], aliases=aliases, name=folder.resolve().name)


def _read_documents(path: Path) -> Iterable[str]:
    for number, record in read_lines(path):
        if not isinstance(text := record.get("text"), str) or not text.strip():
            raise UserError(f'{path}, line {number} needs a document under the key "text".')
        yield text


def write_folder(facts: FactSet, folder: Path) -> None:
    if facts.are_pairs:
        write_pairs(facts, folder)
    else:
        for split in SPLITS:
            if graph := facts.split(split):
                write_text(folder / f"{split}.tsv", write_table(graph))
    if facts.documents:
        write_text(folder / DOCUMENTS_FILE, write_lines({"text": text} for text in facts.documents))
    write_text(folder / RELATIONS_FILE, write_relations(facts))
