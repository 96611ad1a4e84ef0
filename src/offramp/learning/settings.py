"""Each model's sizes, and how it is fitted."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from offramp.messages.errors import InputError, suggest

S = TypeVar("S", bound="Settings")
Width = Annotated[int, Field(ge=1, le=1024)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Descent(Settings):
    """Gradient descent, checked against the validation rows at intervals."""

    learning_rate: Annotated[float, Field(gt=0, le=1)] = 5e-3
    #: Embeddings, kernels and biases learn this many times as fast as the matrices.
    boost: Annotated[float, Field(gt=0, le=100)] = 1
    weight_decay: Annotated[float, Field(ge=0, le=10)] = 0.1
    batch_rows: Annotated[int, Field(ge=1, le=8192)] = 256
    steps_per_check: Annotated[int, Field(ge=1, le=1000)] = 200
    max_checks: Annotated[int, Field(ge=1, le=100_000)] = 100
    #: Stop after this many checks without improvement.
    patience: Annotated[int, Field(ge=1)] = 8
    #: The most rows that a check looks at.
    validation_rows: Annotated[int, Field(ge=1)] = 25_600


class Dmnet(Descent):
    #: Each hidden layer after the first is half as wide as the one before.
    hidden_width: Width = 32
    hidden_layers: Annotated[int, Field(ge=1, le=8)] = 2

    @property
    def widths(self) -> list[int]:
        return [max(self.hidden_width >> layer, 2) for layer in range(self.hidden_layers)]


class Mlp(Dmnet):
    """A perceptron for success, of the same size as `dmnet`, and a linear model of delay."""


class Fgcnn(Descent):
    """The paper's sizes."""

    binning: Literal["entropy", "quantile"] = "entropy"
    bins: Annotated[int, Field(ge=2, le=256)] = 32
    embedding: Annotated[int, Field(ge=1, le=128)] = 40
    kernel_height: Annotated[int, Field(ge=1, le=64)] = 8
    maps: Annotated[int, Field(ge=1, le=32)] = 6
    convolution_layers: Annotated[int, Field(ge=1, le=6)] = 1
    #: New maps side by side after each convolution. With none, nothing is generated.
    recombination_layers: Annotated[int, Field(ge=0, le=8)] = 1
    #: If false, the pooled maps themselves are the generated features.
    recombine: bool = True
    raw_features: bool = True
    hidden_width: Width = 1024
    hidden_layers: Annotated[int, Field(ge=1, le=12)] = 4

    learning_rate: Annotated[float, Field(gt=0, le=1)] = 5e-4
    boost: Annotated[float, Field(gt=0, le=100)] = 10
    batch_rows: Annotated[int, Field(ge=1, le=8192)] = 128
    steps_per_check: Annotated[int, Field(ge=1, le=1000)] = 100
    patience: Annotated[int, Field(ge=1)] = 3
    validation_rows: Annotated[int, Field(ge=1)] = 6400

    @property
    def widths(self) -> list[int]:
        """Eq. 14: halved three times, then level."""
        return [max(self.hidden_width >> min(layer, 3), 2) for layer in range(self.hidden_layers)]

    @model_validator(mode="after")
    def _has_inputs(self) -> Self:
        if not self.raw_features and self.recombination_layers == 0:
            raise ValueError("with neither raw nor generated features it has no input")
        return self


class Svm(Settings):
    #: Training rows that stand in for all of them in the kernel.
    landmarks: Annotated[int, Field(ge=2, le=2048)] = 200
    #: A longer history is thinned to this, keeping as many of the rarer outcome as it can.
    max_rows: Annotated[int, Field(ge=100, le=1_000_000)] = 40_000


class Ppo(Settings):
    #: Decisions to train on.
    steps: Annotated[int, Field(ge=1, le=10**10)] = 16_000_000
    #: It stops sooner after about this many runs, since each takes time to set up.
    runs: Annotated[int, Field(ge=1)] = 20_000
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 3e-3
    batch_rows: Annotated[int, Field(ge=16, le=65_536)] = 2048
    #: Passes over each rollout.
    epochs: Annotated[int, Field(ge=1, le=100)] = 1
    clip: Annotated[float, Field(gt=0, le=1)] = 0.2
    entropy: Annotated[float, Field(ge=0, le=10)] = 0.003
    #: Of the copies, those that play short episodes from empty queues, and not whole runs.
    short_share: Annotated[float, Field(ge=0, le=1)] = 0.75
    #: The time constants of γ and of λ, in mean deadlines.
    horizon: Annotated[float, Field(ge=1e-6, le=1e4)] = 1.0
    trace: Annotated[float, Field(ge=1e-6, le=1e4)] = 0.1


ModelSettings: TypeAlias = Dmnet | Fgcnn | Svm

SETTINGS: dict[str, type[ModelSettings]] = {"dmnet": Dmnet, "fgcnn": Fgcnn, "svm": Svm, "mlp": Mlp}


def settings_for(kind: str, changes: Mapping[str, Any]) -> ModelSettings:
    return changed(SETTINGS[kind], kind, changes)


def changed(schema: type[S], kind: str, changes: Mapping[str, Any]) -> S:
    """The settings of `kind`, with `changes`, whose values may be text as typed."""
    for key in changes:
        if key not in schema.model_fields:
            raise InputError(f"{kind} has no setting '{key}'. {suggest(key, schema.model_fields)}")
    try:
        return schema.model_validate(changes)
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f" {key}={fault['input']}" for key in fault["loc"])
        raise InputError(f"{kind}{place}: {fault['msg'].removeprefix('Value error, ')}.") from error
