"""Writes a family graph unlike the paper's: invented names, one to four children, and children withheld.

python examples/other_families.py runs/others [SEED]
"""

import random
import sys
from pathlib import Path

FAMILIES = 80

rng = random.Random(int(sys.argv[2]) if len(sys.argv) > 2 else 0)
syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
words = [word.title() for word in rng.sample([a + b + c for a in syllables for b in syllables for c in "nrs"], 400)]
first_names, surnames = {"son": words[:120], "daughter": words[120:240]}, words[240:]
rows: dict[str, list[str]] = {"train": [], "test": []}

for number, surname in enumerate(surnames[:FAMILIES]):
    unused = {sex: [f"{name} {surname}" for name in rng.sample(names, 12)] for sex, names in first_names.items()}
    couple = unused["son"].pop(), unused["daughter"].pop()
    for _ in range(rng.randint(1, 3)):
        husband, wife = couple
        children = [(unused[sex].pop(), sex) for sex in rng.choices(list(unused), k=rng.randint(1, 4))]
        rows["train"] += [f"{wife}\thusband\t{husband}", f"{husband}\twife\t{wife}"]
        for child, sex in children:
            rows["train"] += [f"{child}\tfather\t{husband}", f"{child}\tmother\t{wife}"]
            titles = {"son": "brother", "daughter": "sister"}
            rows["train"] += [f"{other}\t{titles[sex]}\t{child}" for other, _ in children if other != child]
            rows["test" if number % 2 else "train"] += [f"{parent}\t{sex}\t{child}" for parent in couple]
        heir, sex = children[0]
        couple = (heir, unused["daughter"].pop()) if sex == "son" else (unused["son"].pop(), heir)

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for split, lines in rows.items():
    (folder / f"{split}.tsv").write_text("\n".join(lines) + "\n", encoding="utf-8")
