"""Every setting, once. A field's docstring is its help on the command line. None means "size it from the data"."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from anadrome.errors import UserError

Role = Literal["source", "relation", "target"]


class Settings:
    __pydantic_config__: ClassVar[Any] = {"extra": "forbid"}

    def _require(self, low: float, *names: str, below: float = float("inf")) -> None:
        for name in names:
            values = getattr(self, name)
            for value in values if isinstance(values, tuple) else [values]:
                if value is not None and not low <= value < below:
                    bound = f"at least {low:g}" + (f" and under {below:g}" if below < float("inf") else "")
                    raise UserError(f"{name.replace('_', '-')} must be {bound}, not {value}.")


@dataclass(frozen=True, kw_only=True)
class GeneratorSettings(Settings):
    size: int | None = None
    """The size of a built-in fact set, such as its number of families. By default the published size."""
    first_names: int | None = None
    """How many first names of each sex the family graph draws on. By default the paper's 100."""
    hyphenate: bool = False
    """Join the middle and last names of the family graph, so that each family has one word of its own."""

    def __post_init__(self) -> None:
        self._require(2, "size")
        self._require(5, "first_names", below=101)


@dataclass(frozen=True, kw_only=True)
class DataSettings(GeneratorSettings):
    columns: str | None = None
    """The order of a file's columns. By default its header decides, or else it is subject,relation,object."""
    relations_file: str | None = None
    """A relations.toml with wordings and rules, such as a corrected copy of the one that an audit wrote."""
    shots: int = 4
    """Examples before each question to a causal model that anadrome did not train on these facts."""
    sample: int | None = None
    """Keep a connected part with this many entities."""
    thin: int | None = None
    """Keep only every Nth wording of each relation, or every Nth training prompt."""
    holdout: bool = False
    """Withhold whole queries whose reverse stays in training, to validate and test on."""
    holdout_share: float = 0.1
    """The share of queries that --holdout withholds."""
    holdout_relations: tuple[str, ...] = ()
    """Withhold queries of these relations only."""
    data_seed: int = 0
    """The seed of the generator, the sample and the holdout."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(2, "sample")
        self._require(1, "thin")
        self._require(0, "shots", below=100)
        self._require(0, "holdout_share", below=1)


@dataclass(frozen=True, kw_only=True)
class LoadSettings(Settings):
    device: str | None = None
    """cpu, cuda, cuda:1, mps, or auto to spread the model over all GPUs. By default the fastest there is."""
    dtype: Literal["float32", "bfloat16"] | None = None
    """By default float32, in which batching changes no result, unless the model would not fit."""
    trust_remote_code: bool = False
    """Run the Python code that comes with the model."""


@dataclass(frozen=True, kw_only=True)
class TrainSettings(Settings):
    model: str | None = None
    """A hub name or folder to fine-tune. By default a new GPT-NeoX is trained from scratch."""
    trust_remote_code: bool = False
    """Run the Python code that comes with that model."""
    lora: int | None = None
    """Fine-tune through LoRA adapters of this rank, which are merged at the end. By default all weights train."""
    chat: bool | None = None
    """Fine-tune through the model's chat template. By default where it has one."""
    masks: tuple[Role, ...] | None = None
    """The parts of a fact that mlm, ntp-mask and diffusion may mask. In a reverse, the source is the answer."""
    masking: Literal["parts", "tokens"] | None = None
    """Whether mlm and ntp-mask hide whole parts of a fact, or single tokens at random."""
    reversal: Literal["token", "word", "entity", "segment"] | None = None
    """The unit that the reverse objective keeps whole. By default entity."""
    seed: int = 0
    """The seed of the weights, the batches and the dropout."""
    steps: int | None = None
    """Optimiser steps."""
    epochs: int | None = None
    """How often each fact is seen, where --steps is not given."""
    teraflops: float | None = None
    """Take as many steps as fit in this many 10^12 operations, to compare objectives at equal compute."""
    batch: int | None = None
    """Facts in a step, or rows with --documents."""
    shuffle: bool = False
    """Draw each batch at random, also for the objectives that take related facts together."""
    parts: int | None = None
    """Forward passes that a step is cut into, to save memory or to spread it over processes."""
    layers: int | None = None
    """Blocks of a new model."""
    width: int | None = None
    """Width of a new model."""
    heads: int = 4
    """Attention heads of a new model."""
    mlp_ratio: int = 4
    """How many times wider than a new model its MLPs are."""
    activation: Literal["relu", "relu2", "gelu"] = "relu"
    """The MLP's nonlinearity in a new model."""
    dropout: float = 0.0
    """Hidden and attention dropout of a new model."""
    tokenizer: str | None = None
    """A hub name or folder whose tokenizer a new model takes. By default one is built from the facts."""
    documents: bool = False
    """Train on documents, not single facts: the fact set's own, or each neighbourhood's facts in fresh orders."""
    short_answers: bool = False
    """Have a new model answer with a first name alone, where the family name is the subject's."""
    compact: bool = False
    """Short answers, and the subject's family name before its first name, so that a document needs it only once."""
    context: int = 1024
    """Tokens in a row of documents."""
    optimizer: Literal["muon", "adamw"] | None = None
    """By default the objective's own choice for a new model, and AdamW for a pretrained one."""
    lr: float | None = None
    """The peak learning rate."""
    weight_decay: float | None = None
    """Decoupled weight decay, on everything but the norms."""
    warmup: float = 0.02
    """The share of steps over which the learning rate rises. It then falls to zero along a cosine."""
    checks: int = 20
    """How many times accuracy on training and validation facts is logged."""
    probe_checks: bool = False
    """Run the bilinear probe at each check too."""
    tensorboard: bool = False
    """Log to TensorBoard as well as to metrics.jsonl."""
    compile: bool | None = None
    """Use torch.compile. By default for long runs on a GPU."""
    device: str | None = None
    """cpu, cuda, cuda:1 or mps. By default the fastest there is."""

    def __post_init__(self) -> None:
        if self.teraflops and (self.steps or self.epochs):
            raise UserError("--teraflops sets the number of steps. Leave --steps and --epochs out.")
        self._require(1e-6, "teraflops")
        self._require(1, "lora", "steps", "epochs", "batch", "parts", "layers", "width", "heads", "mlp_ratio", "checks")
        self._require(0, "seed", "lr", "weight_decay")
        self._require(0, "dropout", "warmup", below=1)
        self._require(8, "context")

    @property
    def shortens(self) -> bool:
        return self.short_answers or self.compact


@dataclass(frozen=True, kw_only=True)
class EvalSettings(Settings):
    queries: int = 5000
    """The most queries asked of each split. More are sampled down to this."""
    ranked: int = 200
    """The most queries whose answers are also ranked by likelihood among all entities."""
    baselines: bool = True
    """Score plain RESCAL and a look-up of the inverse on the test facts too."""

    def __post_init__(self) -> None:
        self._require(1, "queries")
        self._require(0, "ranked")


@dataclass(frozen=True, kw_only=True)
class ProbeSettings(Settings):
    entities: int = 1250
    """The most entities that a probe is fitted on, and the most that it is tested on."""
    jacobians: tuple[int, ...] = ()
    """The linear probe's numbers of examples a relation, to choose from. By default 10, or 5 if pretrained."""
    sample_sizes: tuple[int, ...] = ()
    """Also fit the bilinear and translational probes on only this many facts a relation."""
    untrained: bool = True
    """Probe a model of the same shape with random weights, as a control."""
    attention_heads: bool = False
    """Rank attention heads by their match with each relation's matrix, and ablate them."""
    difference_seeds: int = 0
    """Train classifiers on the differences between a fact and its reverse, with this many seeds."""
    probe_seed: int = 0
    """The seed that divides the entities and shuffles the control's labels."""

    def __post_init__(self) -> None:
        self._require(10, "entities")
        self._require(0, "difference_seeds")
        self._require(1, "jacobians", "sample_sizes")


@dataclass(frozen=True, kw_only=True)
class TrialSettings(Settings):
    edits: int | None = None
    """Trial edits at each layer. By default 50, or for a pretrained model 6 a relation and at most 100."""
    edit_relation: str | None = None
    """Edit facts of this relation only."""
    edit_layers: tuple[int, ...] = ()
    """The layers to try, from 1. By default the editor's choice: for finetune all, or 3 of a pretrained model's."""
    existing_names: bool = False
    """Make the new answer an entity that has facts of its own, as is always done for a pretrained model."""
    probe_edits: int = 0
    """Run the bilinear probe again after this many of the edits at each layer."""
    edit_seed: int = 0
    """The seed that picks the edits."""

    def __post_init__(self) -> None:
        self._require(0, "edits", "probe_edits")


@dataclass(frozen=True, kw_only=True)
class EditSettings(Settings):
    layer: int | None = None
    """The layer to edit, counted from 1, or the highest of several. By default the best in a few trial edits."""
    lr: float | None = None
    """The editor's learning rate."""
    steps: int | None = None
    """The most steps that the editor takes."""
    text: str | None = None
    """A file of prose whose keys the edit should spare. By default the model writes its own."""
    text_tokens: int | None = None
    """How many tokens of that text are used. By default 20,000."""
    sequential: bool = False
    """Make the edits one after another, each on the model as the earlier ones left it."""

    def __post_init__(self) -> None:
        self._require(1, "layer", "steps")
        self._require(100, "text_tokens")
        self._require(1e-12, "lr")

    @property
    def of_editor(self) -> dict[str, Any]:
        return {"lr": self.lr, "steps": self.steps, "text": self.text, "text_tokens": self.text_tokens}


@dataclass(frozen=True, kw_only=True)
class SlurmSettings(Settings):
    partition: str | None = None
    account: str | None = None
    minutes: int = 24 * 60
    """The time limit of a job. A run that reaches it goes on when the study is started again."""
    processes: int = 1
    """Processes that share one run through DDP."""
    gpus: int = 0
    cpus: int = 1
    """Cores for each process."""
    memory_gb: int | None = None


@dataclass(frozen=True, kw_only=True)
class StudySettings(Settings):
    """A study's TOML file, table by table."""

    name: str = "study"
    facts: str = "family"
    objective: str = "coupled"
    probes: tuple[str, ...] = ()
    editor: str = "finetune"
    data: DataSettings = field(default_factory=DataSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    evaluation: EvalSettings = field(default_factory=EvalSettings)
    probing: ProbeSettings = field(default_factory=ProbeSettings)
    trials: TrialSettings = field(default_factory=TrialSettings)
    grid: dict[str, list[Any]] = field(default_factory=dict)
    """Values of `objective`, `facts` or any other setting, or tables of several. Every combination is a run."""
    also: tuple[dict[str, list[Any]], ...] = ()
    """Further grids, for runs that are no combination of the first one's values."""
    slurm: SlurmSettings | None = None
