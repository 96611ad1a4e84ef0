"""Many runs, on every core, each stored as soon as it ends."""

from collections.abc import Sequence
from dataclasses import dataclass

from joblib import Parallel, cpu_count, delayed

from offramp.errors import InputError
from offramp.fingerprints import fingerprint
from offramp.policies.catalogue import Recipe
from offramp.policies.mistakes import describe
from offramp.progress import notify, track
from offramp.scenario.schema import Scenario
from offramp.study.measuring import Summary, measure
from offramp.study.store import forget, keep, recall


@dataclass(frozen=True)
class Job:
    scenario: Scenario
    recipe: Recipe
    seed: int
    window_s: float | None = None  # that of a batched rival


@dataclass(frozen=True)
class Failure:
    reason: str


def run_jobs(jobs: Sequence[Job], workers: int | None = None) -> list[Summary | Failure]:
    """The result of each job, in order. Those finished by an earlier call are not run again."""
    keys = _keys(jobs)
    results = {n: done for n, key in keys.items() if (done := recall(key)) is not None}
    missing = [n for n in range(len(jobs)) if n not in results]
    if results and missing:
        notify(f"{len(results)} of {len(jobs)} runs are already done.")

    def finish(number: int, result: Summary | Failure) -> None:
        results[number] = result
        if number in keys and not isinstance(result, Failure):
            keep(keys[number], result)

    # One run here compiles the engine, so that the workers do not all compile it at once.
    for number in missing[:1]:
        finish(*_attempt(number, jobs[number]))
    pool = Parallel(min(workers or cpu_count(), len(missing)) or 1, return_as="generator_unordered")
    attempts = pool(delayed(_attempt)(number, jobs[number]) for number in missing[1:])
    for number, result in track(attempts, "Simulating", len(missing[1:])):
        finish(number, result)

    # Users' code may read files that we cannot know of, so its runs are kept only to resume.
    for number, key in keys.items():
        if jobs[number].recipe.own_code:
            forget(key)
    return [results[number] for number in range(len(jobs))]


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


def _attempt(number: int, job: Job) -> tuple[int, Summary | Failure]:
    try:
        policy = job.recipe.build()
        if job.window_s:
            policy = policy.in_window(job.window_s)
            policy.name = job.recipe.name
        return number, measure(job.scenario, policy, job.seed)
    except Exception as error:
        return number, Failure(str(error) if isinstance(error, InputError) else describe(error))
