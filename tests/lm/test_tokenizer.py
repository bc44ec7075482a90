import pytest
from transformers import AutoTokenizer

from anadrome import Fact
from anadrome.facts.wording import Wording
from anadrome.lm.tokenizer import build_tokenizer

NAMES = ["St. John", "St", "John Jr.", "O'Brien", "Henry #2", "{x}", "李明", "<mask>", "son"]


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    wordings = Wording.terse("son"), Wording.parse("({subject})'s son: {object}, they say")
    folder = tmp_path_factory.mktemp("tokenizer")
    build_tokenizer(w.state(Fact(name, "son", name)) for name in NAMES for w in wordings).save_pretrained(folder)
    return AutoTokenizer.from_pretrained(folder)


def test_a_word_is_a_token_and_only_the_closing_stop_stands_alone(tokenizer):
    assert tokenizer.tokenize("St. John son St.") == ["▁St.", "▁John", "▁son", "▁St", "."]
    assert tokenizer.tokenize("St son John Jr..") == ["▁St", "▁son", "▁John", "▁Jr.", "."]
    assert tokenizer.tokenize("(李明)'s son: St, they") == ["▁(", "李明", ")'s", "▁son:", "▁St", ",", "▁they"]


@pytest.mark.parametrize("text", ["Ünseen 名前 🙂 son.", "O'Brien son {x}."])
def test_any_text_survives(tokenizer, text):
    tokens = tokenizer(text).input_ids
    assert tokens[0] == tokenizer.bos_token_id and tokenizer.unk_token_id not in tokens
    assert tokenizer.decode(tokens, skip_special_tokens=True) == text


def test_a_name_that_looks_special_stays_text(random_lm):
    lm = random_lm()
    (encoded,) = lm.encode(["<mask> son </s>."])
    assert not set(encoded.tokens[1:]) & set(lm.tokenizer.all_special_ids)
