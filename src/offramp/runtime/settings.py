"""How a model is to be used. A client, its export and its evaluation all take the same."""

from dataclasses import dataclass

from offramp.messages.errors import InputError


@dataclass(frozen=True)
class Settings:
    """See `Client`."""

    fallback: str | None = None
    min_success: float | None = None
    explore: float = 0.0
    stale_after_s: float | None = None

    def __post_init__(self) -> None:
        require_positive(stale_after_s=self.stale_after_s)
        if not 0 <= self.explore <= 1:
            raise InputError(f"explore is {self.explore}. Give a share from 0 to 1.")
        if self.min_success is None:
            return
        if not 0 <= self.min_success < 1:
            raise InputError(f"min_success is {self.min_success}. Give a chance from 0 to below 1.")
        if self.fallback is None:
            raise InputError("min_success needs a fallback, such as 'local', for the other tasks.")


def require_positive(**times_s: float | None) -> None:
    for name, time_s in times_s.items():
        if time_s is not None and not time_s > 0:
            raise InputError(f"{name} is {time_s}. Give a time above 0.")
