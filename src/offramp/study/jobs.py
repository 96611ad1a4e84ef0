"""One run of a sweep, as it is handed to a worker, and what comes back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from offramp.engine.replication import Replication
from offramp.messages.errors import InputError, describe
from offramp.policies.base import BasePolicy
from offramp.policies.catalogue import PolicyFactory
from offramp.scenario.fingerprints import Reads, recording_reads
from offramp.scenario.schema import Scenario
from offramp.study.summary import Summary, measure


@dataclass(frozen=True)
class Job:
    scenario: Scenario
    factory: PolicyFactory
    seed: int
    window_s: float | None = None  # that of a batched rival

    @contextmanager
    def policy(self) -> Iterator[BasePolicy]:
        with self.factory.fresh(self.seed) as built:
            policy = built.in_window(self.window_s) if self.window_s else built
            policy.name = built.name
            yield policy


@dataclass(frozen=True)
class Failure:
    reason: str


class Attempt(NamedTuple):
    number: int
    result: Summary | Failure
    reads: Reads


def attempt(number: int, job: Job) -> Attempt:
    result: Summary | Failure
    with recording_reads() as reads:
        try:
            with job.policy() as policy:
                result = measure(Replication(job.scenario, job.seed), policy)
        except (Exception, SystemExit) as error:
            result = Failure(str(error) if isinstance(error, InputError) else describe(error))
    return Attempt(number, result, reads)
