"""Prompts with their completions, as JSON Lines. A pair is a fact whose subject is the prompt."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from anadrome.errors import UserError
from anadrome.facts.factset import SPLITS, FactSet, Split
from anadrome.facts.graph import Fact, Graph
from anadrome.facts.records import read_lines, write_lines
from anadrome.facts.wording import TURN, VERBATIM
from anadrome.storage import write_text

SPLIT_WORDS: dict[str, Split] = {
    "train": "train", "test": "test", "valid": "valid", "validation": "valid", "val": "valid", "dev": "valid",
}  # fmt: skip
OWN_KEY = "set"


def holds_pairs(path: Path) -> bool:
    return path.suffix.lower() == ".jsonl" and "completion" in next(read_lines(path), (0, {}))[1]


def read_pairs(paths: Sequence[Path], name: str) -> FactSet:
    """A word of each file's name gives its split. One file alone is all for training."""
    stated: dict[Split, list[Fact]] = {split: [] for split in SPLITS}
    for path in paths:
        named = [SPLIT_WORDS[word] for word in re.findall("[a-z]+", path.stem.lower()) if word in SPLIT_WORDS]
        if len(paths) > 1 and not named:
            raise UserError(f"The name of {path} does not say its split. Put train, valid or test in it.")
        stated[named[-1] if len(paths) > 1 else "train"] += _pairs(path)
    trained = {(prompt, completion) for prompt, _, completion in stated["train"]}
    if seen := [fact for split in SPLITS[1:] for fact in stated[split] if (fact.subject, fact.object) in trained]:
        raise UserError(
            f"{name}: {len(seen)} withheld prompts are also training prompts with the same completion, such as "
            f"{seen[0].subject.strip()!r} in {seen[0].relation}. Keep each in one split."
        )
    wordings = {fact.relation: (VERBATIM,) for facts in stated.values() for fact in facts}
    return FactSet(Graph(stated["train"]), Graph(stated["valid"]), Graph(stated["test"]), wordings, name=name)


def _pairs(path: Path) -> Iterator[Fact]:
    for number, record in read_lines(path):
        texts = [record.get("prompt"), record.get("completion")]
        if not all(isinstance(text, str) and text.strip() for text in texts):
            raise UserError(f"{path}, line {number} needs a prompt and a completion, both text and neither empty.")
        prompt, completion = (unicodedata.normalize("NFC", str(text)).replace(TURN, " ") for text in texts)
        blank = completion.removesuffix(completion.lstrip())
        yield Fact(prompt + blank, str(record.get(OWN_KEY, path.stem)), completion.strip())


def write_pairs(facts: FactSet, folder: Path) -> None:
    for split in SPLITS:
        if graph := facts.split(split):
            records = ({"prompt": prompt, "completion": answer, OWN_KEY: origin} for prompt, origin, answer in graph)
            write_text(folder / f"{split}.jsonl", write_lines(records))
