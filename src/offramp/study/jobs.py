"""One run of a sweep, as it is handed to a worker, and what comes back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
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
    keep_tasks: bool = False
    watch: int = 0  # how many tasks to keep for the report, which then gets its utilisation too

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
    tasks: bytes | None = None  # a Parquet file, since a worker may share no disk with us


def attempt(number: int, job: Job) -> Attempt:
    result: Summary | Failure
    with recording_reads() as reads:
        try:
            with job.policy() as policy:
                replication = Replication(job.scenario, job.seed)
                if job.keep_tasks:
                    result, tasks = _with_tasks(replication, policy, job.watch)
                else:
                    result, tasks = measure(replication, policy, watch=job.watch), None
        except (Exception, SystemExit) as error:
            reason = str(error) if isinstance(error, InputError) else describe(error)
            result, tasks = Failure(reason), None
    return Attempt(number, result, reads, tasks)


def _with_tasks(replication: Replication, policy: BasePolicy, watch: int) -> tuple[Summary, bytes]:
    from offramp.study.task_log import TaskLog  # other workers need not wait for Polars

    with TemporaryDirectory(prefix="offramp-") as scratch:
        log = TaskLog(replication, Path(scratch))
        summary = measure(replication, policy, log, watch=watch)
        log.write(content := BytesIO())
    return summary, content.getvalue()
