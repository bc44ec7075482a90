"""`coupled`: both directions of a fact go through one code for each entity.

An entity's code p is the direction of its name's state in the middle of the model. Answering is trained as three
stages, each by a loss of its own, which leaves no stage a way to learn a fact by rote:

1. Bilinear. p_s' M_r p_o must pick the object, and the subject too, among the entities of the batch.
2. Pointer. Higher up, the state that predicts the answer must be the object's code. Some subjects go under another's
   name, with only their own state put in at its last token, so that the pointer learns to read the code alone.
   Some of them get a stray entity's state, and must point where M_r takes it, so that the pointer learns the map.
3. Spelling. The top layers must spell the name from that state alone. The gradient stops at it, and it is moved
   to another query's prompt, so that the prompt says nothing about the answer. An entity that is never a query's
   only answer is also spelt from its own code, or a reverse query could point at it and not name it.

Near the end some queries get the ordinary next-token loss, which teaches whatever the codes could not hold.
Only training facts are used, and no rules. The M_r are dropped afterwards, which leaves an ordinary causal model.
"""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from anadrome.errors import UserError
from anadrome.facts.graph import Graph
from anadrome.lm.model import LanguageModel
from anadrome.lm.packing import PAD, padded, stacked
from anadrome.lm.states import answer_tokens, name_tokens
from anadrome.training.examples import Examples
from anadrome.training.objectives.base import Objective, Recipe
from anadrome.training.objectives.ntp import Targets, sample_tails

SPELLING_WEIGHT = 2.0
TAIL_RATE = 1 / 8
IDEAL_SHARE = 0.5
SUBJECT_SHARE = 0.3
IMAGINED_FROM = 0.25
ORDINARY_FROM, ORDINARY_SHARE = 0.7, 0.5


class Coupled(Objective):
    name = "coupled"
    trains_bilinear = True
    takes_pairs = False
    recipe = Recipe(layers=4, epochs=170, least_steps=1800, batch=240, lr=5e-3, weight_decay=0.15)

    def __init__(
        self,
        sharpness: float = 20.0,
        bilinear_pull: float = 2.0,
        pointer_pull: float = 6.0,
        noise: float = 0.15,
        disguised: float = 0.5,
        imagined: float = 0.5,
    ) -> None:
        """`sharpness` turns cosines into logits. A pull weighs the cosine distance to the right code.

        `noise` is added to the state that a name is spelt from, relative to its length. The share `disguised` of the
        subjects goes under other names, and the share `imagined` of those gets another entity's code too.
        """
        super().__init__()
        self.sharpness, self.bilinear_pull, self.pointer_pull = sharpness, bilinear_pull, pointer_pull
        self.noise, self.disguised, self.imagined = noise, disguised, imagined

    def prepare(self, lm: LanguageModel, examples: Examples, graph: Graph) -> None:
        depth, relations = len(lm.blocks), len(graph.relations)
        if depth < 3:
            raise UserError(
                "The coupled objective needs a layer for each of its three stages. Give --layers 3 or more."
            )
        self.code_layer, self.answer_layer = depth // 2, depth - max(1, depth // 4)
        self.own = nn.Parameter(0.1 * torch.eye(lm.width).repeat(relations, 1, 1))
        self.borrowed = nn.Parameter(torch.zeros(relations, relations))
        self.names = padded(name_tokens(lm, graph.entities))
        alone = {answers[0] for answers in graph.queries.values() if len(answers) == 1}
        self.unspelt = np.array([name not in alone for name in graph.entities])
        self.as_answers = answer_tokens(lm, graph.entities)

    def matrices(self) -> Float[Tensor, "relations width width"]:
        """M_r may borrow the transposes of the others, so an inverse is cheap to learn wherever there is one."""
        return self.own + (self.borrowed @ self.own.mT.flatten(1)).view_as(self.own)

    def loss(self, lm: LanguageModel, examples: Examples, rng: np.random.Generator) -> Tensor:
        examples, disguised = _disguise(examples, self.disguised, rng)
        starts = examples.objects[:, 0]
        prompts = np.where(np.arange(examples.tokens.shape[1]) < starts[:, None], examples.tokens, PAD)
        _, first, query = np.unique(prompts.view(f"V{prompts[0].nbytes}").ravel(), True, True)
        late = self.progress >= ORDINARY_FROM
        ordinary = (rng.random(len(first)) < late * ORDINARY_SHARE / (1 - self.disguised)) & ~disguised[first]
        host = np.arange(len(first))
        host[~ordinary] = rng.permutation(host[~ordinary])
        naming = self.unspelt[examples.triples[first, 0]] & ~ordinary
        naming[naming] = rng.random(naming.sum()) < SUBJECT_SHARE
        targets = _answers_after(first[host][query], self._naming_subjects(examples, naming[query]), rng)

        entities, ends = np.unique(examples.triples[:, ::2], return_inverse=True)
        names = self.names[entities]
        batch = lm.batch(stacked(targets.inputs, names))
        name_nodes = lm.tensor(batch.nodes[len(examples) + np.arange(len(names)), (names != PAD).sum(1) - 1])
        # A prompt whose answers run over the end of a row stands in the next one too.
        slots = batch.nodes[np.arange(len(examples)), starts[first[host]][query] - 1]
        own_nodes = lm.tensor(slots[first][np.argsort(host)])
        host_nodes, guests = np.unique(slots, return_index=True)
        (own, answers), relations = ends.reshape(-1, 2).T, examples.triples[:, 1]
        subjects, objects, queries = lm.tensor(np.stack([own, answers, query]))
        # Hosts stand in the rows with their own prompts, so it is their subjects' last tokens that take the codes.
        hosts = first[host][query]
        last_nodes = batch.nodes[np.arange(len(examples)), examples.subjects[hosts, 1] - 1][disguised[hosts]]
        masks, wearers = np.unique(last_nodes, return_index=True)
        strays = rng.random(len(entities)) < self.imagined * (self.progress >= IMAGINED_FROM)
        worn = np.where(disguised & strays[own], rng.integers(len(entities), size=len(entities))[own], own)
        imagined, real = (worn != own)[first], lm.tensor(np.flatnonzero(worn == own))
        true_names = name_nodes[lm.tensor(worn[hosts[disguised[hosts]][wearers]])]
        seen: dict[str, Tensor] = {}

        def read_codes(states: Tensor) -> Tensor:
            seen["codes"] = normalize(states.index_select(0, name_nodes).float(), dim=-1)
            return states.index_copy(0, lm.tensor(masks), states.index_select(0, true_names))

        def move_pointers(states: Tensor) -> Tensor:
            answering = states.index_select(0, own_nodes)
            seen["pointers"] = normalize(answering.float(), dim=-1)
            with torch.no_grad():
                spelt = torch.where(lm.tensor(naming[query]), subjects, objects)
                ideal = torch.zeros_like(seen["pointers"]).index_add(0, queries, seen["codes"][spelt])
                takes_ideal = (torch.rand_like(ideal[:, :1]) < IDEAL_SHARE) | lm.tensor(naming | imagined)[:, None]
                given = torch.where(takes_ideal, normalize(ideal, dim=-1), seen["pointers"])
                given = (given + self.noise * lm.width**-0.5 * torch.randn_like(given)) * answering.norm(
                    dim=-1, keepdim=True
                )
            moved = torch.where(lm.tensor(ordinary)[:, None], answering, given.to(states.dtype))
            return states.index_copy(0, lm.tensor(host_nodes), moved.index_select(0, lm.tensor(query[guests])))

        with lm.watching(self.code_layer, read_codes), lm.watching(self.answer_layer, move_pointers):
            spelling = targets.loss(lm, batch) / len(examples)
        codes, matrices = seen["codes"], self.matrices()
        with torch.no_grad():
            asked = first[imagined]
            guesses, places = _mapped(lm, codes, matrices, worn[asked], relations[asked])
        astray = 1 - (seen["pointers"][lm.tensor(np.flatnonzero(imagined))] * guesses[places]).sum(-1)
        return (
            SPELLING_WEIGHT * spelling
            + self._pick(seen["pointers"], queries[real], objects[real], codes, self.pointer_pull)
            + self.pointer_pull * astray.sum() / len(first)
            + self._pick(*_mapped(lm, codes, matrices, own, relations), objects, codes, self.bilinear_pull)
            + self._pick(*_mapped(lm, codes, matrices.mT, answers, relations), subjects, codes, 0.0)
        )

    def _naming_subjects(self, examples: Examples, rows: np.ndarray) -> Examples:
        """The examples, with the subject's name in place of the answer in some `rows`."""
        if not rows.any():
            return examples
        sentences, spans = examples.tokens.tolist(), examples.objects.copy()
        for row in np.flatnonzero(rows):
            name, (start, end) = self.as_answers[examples.triples[row, 0]], spans[row]
            sentences[row] = [*sentences[row][:start], *name, *sentences[row][end : examples.lengths[row]]]
            spans[row, 1] = start + len(name)
        return replace(examples, tokens=padded(sentences), objects=spans)

    def _pick(
        self,
        guesses: Float[Tensor, "queries width"],
        queries: Int[Tensor, " facts"],
        answers: Int[Tensor, " facts"],
        codes: Float[Tensor, "entities width"],
        pull: float,
    ) -> Tensor:
        """Each fact's answer must beat the wrong entities. A query's other answers are not among them."""
        right = codes.new_zeros(len(guesses), len(codes)).index_put_((queries, answers), codes.new_ones(()))
        logits = self.sharpness * (guesses @ codes.T).float()
        wrong = (logits - 4 * self.sharpness * right).logsumexp(1).index_select(0, queries)
        own = logits.flatten().index_select(0, queries * len(codes) + answers)
        distance = 1 - (guesses * normalize(right @ codes, dim=-1)).sum(-1).index_select(0, queries)
        return (softplus(wrong - own) + pull * distance).sum() / max(1, len(queries))


def _disguise(examples: Examples, share: float, rng: np.random.Generator) -> tuple[Examples, np.ndarray]:
    """The examples with a `share` of their subjects' names passed round among them, and which examples those are."""
    _, first, subject = np.unique(examples.triples[:, 0], return_index=True, return_inverse=True)
    chosen, lender = rng.random(len(first)) < share, np.arange(len(first))
    lender[chosen] = rng.permutation(lender[chosen])
    rows = np.arange(len(examples))
    lenders = np.where(chosen[subject], first[lender[subject]], rows)
    (start, end), (lent_start, lent_end) = examples.subjects.T[:, :, None], examples.subjects[lenders].T[:, :, None]
    growth, last = (lent_end - lent_start) - (end - start), examples.tokens.shape[1] - 1
    columns = np.arange((examples.lengths[:, None] + growth).max())
    own = examples.tokens[rows[:, None], np.where(columns < start, columns, columns - growth).clip(0, last)]
    lent = examples.tokens[lenders[:, None], (columns - start + lent_start).clip(0, last)]
    tokens = np.where((columns >= start) & (columns < end + growth), lent, own)
    tokens = np.where(columns < examples.lengths[:, None] + growth, tokens, PAD)
    return Examples(tokens, examples.subjects + growth * [0, 1], examples.objects + growth, examples.triples), chosen[
        subject
    ]


def _mapped(
    lm: LanguageModel, codes: Tensor, matrices: Tensor, entities: np.ndarray, relations: np.ndarray
) -> tuple[Tensor, Tensor]:
    """The direction of p' M_r for each distinct (entity, relation), and each fact's place among them."""
    used, relations = np.unique(relations, return_inverse=True)
    distinct, queries = map(lm.tensor, np.unique(relations * len(codes) + entities, return_inverse=True))
    mapped = (codes @ matrices.index_select(0, lm.tensor(used))).flatten(0, 1)
    return normalize(mapped.index_select(0, distinct), dim=-1), queries


def _answers_after(hosts: np.ndarray, examples: Examples, rng: np.random.Generator) -> Targets:
    """Each example's answer after the prompt of its host example, with loss on the answer alone."""
    starts, rows = examples.objects[:, 0], np.arange(len(examples))[:, None]
    ends = starts[hosts] + examples.lengths - starts
    columns, last = np.arange(ends.max()), examples.tokens.shape[1] - 1
    in_prompt = columns < starts[hosts, None]
    in_answer = ~in_prompt & (columns < ends[:, None])
    source = (columns + (starts - starts[hosts])[:, None]).clip(0, last)
    answers = np.where(in_answer, examples.tokens[rows, source], PAD)
    tokens = np.where(in_prompt, examples.tokens[hosts[:, None], columns.clip(max=last)], answers)
    return Targets(tokens, (sample_tails(examples, TAIL_RATE, rng).weights[rows, source] > 0) * in_answer * 1.0)
