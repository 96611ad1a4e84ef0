"""From a model file to something that can decide, or to a message that says why not."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from offramp.messages.errors import InputError
from offramp.models import cycles, foresight, predictor
from offramp.models.file import ModelFile, read_model
from offramp.models.layout import Layout
from offramp.models.predictor import Predictor
from offramp.runtime.foresight import ForesightModel
from offramp.runtime.model import Model
from offramp.runtime.predictive import PredictiveModel
from offramp.runtime.settings import Settings
from offramp.runtime.supported import unsupported

ModelLike: TypeAlias = str | PathLike[str] | ModelFile | Predictor
CLIENT_KINDS = (foresight.KIND, *predictor.KINDS, predictor.BEST)
_USUAL, _MOST_NAMED = Settings(), 4


def load_model(
    source: ModelLike,
    layout: Layout | None = None,
    settings: Settings = _USUAL,
    offered: Mapping[str, str] | None = None,
) -> Model:
    """`layout` serves a model that has none of its own, as one trained on a log.

    Failing that, `offered` gives it the route of each option.
    """
    stored = stored_model(source, (*CLIENT_KINDS, *cycles.KINDS))
    if stored.kind in cycles.KINDS:
        raise InputError(f"A {stored.kind} model assigns whole cycles. Load it as a Dispatcher.")
    with understanding(source):
        if stored.kind == foresight.KIND:
            return ForesightModel(stored, _own_layout(stored, source), settings)
        if stored.metadata.get("layout"):
            layout = _own_layout(stored, source)
        return PredictiveModel(stored, layout, settings, offered)


def lent_layout(lender: ModelLike | Layout | None) -> Layout | None:
    return lender if lender is None or isinstance(lender, Layout) else load_model(lender).layout


def stored_model(source: ModelLike, kinds: Collection[str]) -> ModelFile:
    if isinstance(source, str | PathLike):
        return read_model(Path(source), kinds)
    stored = source.to_file() if isinstance(source, Predictor) else source
    if stored.kind not in kinds:
        raise InputError(f"This is a '{stored.kind}' model. Give one of: {', '.join(kinds)}.")
    return stored


@contextmanager
def understanding(source: ModelLike) -> Iterator[None]:
    """Refuse a file that is intact, but whose parts are not what its kind should have."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{_name(source)} has parts that are missing or do not fit together "
            f"({type(error).__name__}: {error}). Train it again."
        ) from error


def _own_layout(stored: ModelFile, source: ModelLike) -> Layout:
    if unknown := unsupported(stored.metadata["layout"]):
        raise InputError(
            f"{_name(source)} uses what this runtime does not offer: "
            f"{', '.join(unknown[:_MOST_NAMED])}. Train it on a scenario without that, or upgrade "
            "the runtime if the model comes from a newer offramp."
        )
    return Layout.from_json(stored.metadata["layout"])


def _name(source: ModelLike) -> object:
    return source if isinstance(source, str | PathLike) else "The model"
