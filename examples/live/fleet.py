"""A fleet of clients that send real requests, each vehicle through a policy of its own."""

import asyncio
import http.client
import math
import random
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

from workers import WorkerProcess

from offramp.runtime import Client

#: A client gives up at its deadline. We listen for longer only to measure late results.
LISTEN_S = 1.5

#: One row of a table of tasks.
TaskRow = Mapping[str, Any]
Workers = Mapping[str, WorkerProcess]
Events = Iterable[tuple[float, Callable[[], None]]]
#: Where a task went, its delay or NaN if no result came, and how far behind its time it left.
Ended = tuple[str, float, float]


class Rule:
    """In place of a `Client`: any one of some options, whatever happens."""

    def __init__(self, options: Sequence[str]) -> None:
        self._options = options

    def choose(self, **task: float) -> SimpleNamespace:
        return SimpleNamespace(option=random.choice(self._options))

    def report(self, decision: SimpleNamespace, failed: bool) -> None:
        pass


async def offload(client: Client | Rule, task: TaskRow, workers: Workers, due_s: float) -> Ended:
    sizes = {key: task[key] for key in ("upload_kb", "download_kb", "work_gi", "deadline_s")}
    began_s = time.monotonic()
    decision = client.choose(**sizes)
    request = asyncio.create_task(asyncio.to_thread(post, workers[decision.option].port, task))
    await asyncio.wait([request], timeout=task["deadline_s"])
    client.report(decision, failed=not (request.done() and request.result()))
    delay_s = time.monotonic() - began_s if await request else math.nan
    return decision.option, delay_s, began_s - due_s


def post(port: int, task: TaskRow) -> bool:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=LISTEN_S)
    query = f"work_gi={task['work_gi']}&download_bytes={round(1000 * task['download_kb'])}"
    try:
        connection.request("POST", f"/?{query}", bytes(round(1000 * task["upload_kb"])))
        response = connection.getresponse()
        response.read()
        return response.status == http.HTTPStatus.OK
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()


async def drive(
    clients: Sequence[Client | Rule],
    tasks: Iterable[TaskRow],
    workers: Workers,
    events: Events = (),
) -> list[Ended]:
    """Send each task at its `time_s`, and call each of `events`, (time_s, call), at its own."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(400))
    began_s = time.monotonic()

    async def reach(time_s: float) -> None:
        await asyncio.sleep(began_s + time_s - time.monotonic())

    async def happen() -> None:
        for time_s, call in events:
            await reach(time_s)
            await asyncio.to_thread(call)

    happening, sent = asyncio.create_task(happen()), []
    for task in tasks:
        await reach(task["time_s"])
        client, due_s = clients[task["vehicle"]], began_s + task["time_s"]
        sent.append(asyncio.create_task(offload(client, task, workers, due_s)))
    await happening
    return await asyncio.gather(*sent)
