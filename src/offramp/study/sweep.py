"""Many runs, on every core or on a cluster, each stored as soon as it ends."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from threading import Thread

from joblib import Parallel, cpu_count, delayed

from offramp.errors import InputError
from offramp.fingerprints import fingerprint
from offramp.progress import notify, track
from offramp.study.cluster import on_cluster
from offramp.study.jobs import Failure, Job, attempt
from offramp.study.measuring import Summary
from offramp.study.store import keep, recall


def run_jobs(
    jobs: Sequence[Job], workers: int | None = None, cluster: str | None = None
) -> list[Summary | Failure]:
    """The result of each job, in order. Those finished by an earlier call are not run again."""
    keys = _keys(jobs)
    results = {number: done for number, key in keys.items() if (done := recall(key)) is not None}
    missing = {number: job for number, job in enumerate(jobs) if number not in results}
    if results and missing:
        notify(f"{len(results)} of {len(jobs)} runs are already done.")

    attempts = on_cluster(missing, cluster) if cluster else _locally(missing, workers)
    for number, result in track(attempts, "Simulating", len(missing)):
        results[number] = result
        if number in keys and not isinstance(result, Failure):
            keep(keys[number], result)
    return [results[number] for number in range(len(jobs))]


def own_code_keys(jobs: Iterable[Job]) -> list[str]:
    """Users' code may read files that we cannot know of, so these runs are kept only to resume."""
    return list(_keys([job for job in jobs if job.recipe.sources]).values())


def _locally(
    jobs: Mapping[int, Job], workers: int | None
) -> Iterator[tuple[int, Summary | Failure]]:
    workers = max(min(workers or cpu_count(), len(jobs)), 1)
    if workers > 1:
        # A moment of one run compiles the engine here, so that the workers do not all do it.
        first = next(iter(jobs.values()))
        moment = first.scenario.model_copy(update={"duration_s": 0.1, "warmup_s": 0})
        attempt(0, replace(first, scenario=moment))
    pool = Parallel(
        workers,
        return_as="generator_unordered",
        batch_size=1,
        initializer=_end_with,
        initargs=(os.getpid(),),
    )
    try:
        yield from pool(delayed(attempt)(number, job) for number, job in jobs.items())
    except BrokenExecutor:
        raise InputError(
            "A worker process died, perhaps for lack of memory. The finished runs are kept:"
            " run the same command again, with fewer --workers."
        ) from None


def _end_with(parent: int) -> None:
    """Make this worker end when its parent does, even if that is killed."""

    def wait() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    Thread(target=wait, daemon=True).start()


def _keys(jobs: Sequence[Job]) -> dict[int, str]:
    scenarios = {id(job.scenario): job.scenario for job in jobs}
    worlds = {identity: fingerprint(scenario) for identity, scenario in scenarios.items()}
    return {
        number: fingerprint(
            worlds[id(job.scenario)], job.recipe.name, job.recipe.content, job.seed, job.window_s
        )
        for number, job in enumerate(jobs)
        if job.recipe.content
    }
