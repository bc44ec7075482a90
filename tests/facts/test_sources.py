import csv
import io
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anadrome import Fact, FactSet, Graph, UserError, load_facts
from anadrome.facts.rules import Inverse, Rules
from anadrome.facts.sources import write_folder
from anadrome.facts.tables import clean
from anadrome.settings import DataSettings

FACTS = [Fact("Zoë O'Brien", "son", "Henry #2"), Fact("NA", "twin", "007"), Fact('Dagmar "Marie"', "son", "St. John")]
TSV = "".join("\t".join(fact) + "\n" for fact in FACTS)
CSV = 'Zoë O\'Brien,son,Henry #2\nNA,twin,007\n"Dagmar ""Marie""",son,St. John\n'


def read(tmp_path, content, **settings):
    path = tmp_path / "facts.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(load_facts(path, DataSettings(**settings)).train)


@pytest.mark.parametrize(
    "content",
    [
        TSV,
        CSV,
        CSV.replace(",", ";"),
        TSV.encode("utf-8-sig"),
        TSV.encode("utf-16"),
        CSV.encode("cp1252"),
        TSV.replace("\n", "\r\n"),
        TSV.replace("\n", "\r"),
        TSV.replace("\t", " \t ") + "\n\t\t\n" + TSV,
        TSV.replace("ë", "e\u0308"),
        "My family\n\nSubject,Relation,Object\n" + CSV,
        "TAIL\tnote\tHead\trelation\n" + "".join(f"{o}\tx\t{s}\t{r}\n" for s, r, o in FACTS),
        "person\trelation\trelative\n" + TSV,
        "```csv\n" + CSV + "```\n",
        "# My family\n" + "".join(f"\t\t{line}\n" for line in TSV.splitlines()),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert read(tmp_path, content) == FACTS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TSV + "a\tb\n", "line 4: expected 3 columns and found 2"),
        (TSV + "a\tb\tc\td\n", "line 4: expected 3 columns and found 4"),
        ("a b c\n" + TSV, "line 1"),
        (TSV + "a\t\tc\n", "line 4: the relation is empty"),
        (TSV + "a\tb\t" + "x" * 1001, "over the limit"),
        (TSV + "a\tb\t\x1b[32mc\n", "line 4: a name holds the control character"),
        ("", "no training facts"),
        (b"PK\x03\x04\x00\x00", "not a text file"),
    ],
)
def test_broken_files_name_the_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


def test_columns_out_of_order_are_noticed(tmp_path):
    content = "".join(f"son\tparent{i}\tchild{i}\n" for i in range(30))
    with pytest.raises(UserError, match="--columns relation,subject,object"):
        read(tmp_path, content)
    assert read(tmp_path, content, columns="relation,subject,object")[0] == ("parent0", "son", "child0")


NAMES = st.one_of(st.text("ab\"',;#=é李 {}.", min_size=1), st.sampled_from(["subject", "relation", "object"]))
NAMES = NAMES.map(clean).filter(bool)


@given(st.lists(st.builds(Fact, NAMES, NAMES, NAMES), min_size=1, max_size=6))
def test_a_models_facts_read_back_exactly(tmp_path_factory, stated):
    folder = tmp_path_factory.mktemp("model")
    (folder / "anadrome.json").touch()
    write_folder(FactSet(Graph(stated)), folder / "facts")
    assert list(load_facts(folder).train) == list(dict.fromkeys(stated))


SAVED_NAMES = st.text("xy\"',;|=é.", min_size=1, max_size=5).map("z{}z".format)


@given(
    st.lists(st.builds(Fact, SAVED_NAMES, SAVED_NAMES, SAVED_NAMES), min_size=1, max_size=8, unique=True),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.permutations(range(3)),
)
def test_whatever_a_spreadsheet_saves_reads_back(tmp_path_factory, stated, delimiter, encoding, quoting, order):
    text = io.StringIO()
    rows = [[row[column] for column in order] for row in [("Subject", "Relation", "Object"), *stated]]
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(rows)
    assert read(tmp_path_factory.mktemp("saved"), text.getvalue().encode(encoding)) == stated


@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -v")
@pytest.mark.parametrize(
    ("start", "times", "size", "message"),
    [
        ("", 0, 2**32 + 1, "limit of 4 GiB"),
        (TSV, 1, 2**31, "line 4 is over the limit of 16 MiB"),
        ("\n", 50_000_001, 2**31, "limit of 50,000,000 lines"),
    ],
)
def test_a_file_past_a_limit_is_refused_in_less_memory_than_its_size(tmp_path, start, times, size, message):
    with (tmp_path / "huge.tsv").open("w", encoding="utf-8") as file:
        file.write(start * times)
        file.truncate(size)
    capped = ["sh", "-c", 'ulimit -v 500000; exec "$@"', "sh", sys.executable, "-m", "anadrome"]
    done = subprocess.run([*capped, "train", "huge.tsv", "--out", "out"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and message in done.stderr


def test_a_folder_keeps_splits_wordings_and_rules(tmp_path, facts):
    write_folder(facts, tmp_path)
    back = load_facts(tmp_path)
    assert (back.train, back.valid, back.test, back.wordings) == (facts.train, facts.valid, facts.test, facts.wordings)
    assert back.rules == facts.rules


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('[relations.son]\nwording = ["x"]', "Did you mean 'wordings'"),
        ('[relations.sonn]\ninverse = "twin"', "Did you mean 'son'"),
        ('[relations.son]\nwordings = ["{object} is the son of {subject}"]', "after it"),
        ("[relations", "cannot be read"),
    ],
)
def test_mistakes_in_relations_toml(tmp_path, toml, message):
    (tmp_path / "train.tsv").write_text(TSV)
    (tmp_path / "relations.toml").write_text(toml)
    with pytest.raises(UserError, match=message):
        load_facts(tmp_path)


def test_a_relations_file_without_rules_keeps_the_stated_ones(tmp_path):
    rules = Rules((Inverse("capital", ("land",)),))
    facts = FactSet(Graph([Fact("a", "capital", "b"), Fact("d", "land", "c")]), stated_rules=rules)
    (tmp_path / "own.toml").write_text('[relations.capital]\nwordings = ["{subject} is ruled from {object}."]')
    assert load_facts(facts, DataSettings(relations_file=str(tmp_path / "own.toml"))).rules == rules
