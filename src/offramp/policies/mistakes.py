"""Messages for a policy that goes wrong: which policy, which task, and the likely mistake."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

from offramp.arrays.addresses import why_not_compiled
from offramp.messages.errors import InputError, describe, suggest
from offramp.models.actions import Action
from offramp.models.observation import Option, Outcome, Route, Task
from offramp.policies.base import BasePolicy
from offramp.scenario.schema import Scenario


def bad_choice(
    policy: BasePolicy, task: Any, options: Sequence[Any], choice: Any, scenario: Scenario
) -> InputError:
    available = [index for index, option in enumerate(options) if option.available]
    if isinstance(choice, Action) and all(
        isinstance(one, Real | None) for one in choice.quantities
    ):
        choice = choice.option
    if choice is None:
        cause = "returned nothing. Does every path through choose end in a return?"
    elif isinstance(choice, bool | Route) or not isinstance(choice, Integral):
        cause = f"returned {choice!r:.40}. Return the option's index in options."
    elif not 0 <= int(choice) < len(options):
        cause = f"chose option {choice}, and there are {len(options)}, counted from 0."
    else:
        route = scenario.option_names[int(choice)]
        lacking = "reach of a helper" if options[int(choice)].route == Route.V2V else "coverage"
        cause = (
            f"chose option {choice} ({route}), which is masked because the vehicle is out of"
            f" {lacking}. Check option.available first."
        )
    return InputError(f"The policy {policy.name}, {on_task(task)}, {cause} Available: {available}.")


def bad_action(policy: BasePolicy, task: Any, cause: str) -> InputError:
    return InputError(f"The policy {policy.name}, {on_task(task)}, {cause}")


def not_compiled(policy: BasePolicy, method: str, error: Exception) -> InputError:
    return InputError(
        f"The policy {policy.name} cannot be compiled. {why_not_compiled(error)}\n"
        f"In {method}, use numbers, loops and NumPy, and on self only weights, fleet, memory and"
        " scratch. Subclass Policy instead to use any Python."
    )


def raised(policy: BasePolicy, error: Exception, task: Any = None) -> InputError:
    if isinstance(error, InputError):
        return error
    doing = f", {on_task(task)}," if task else ""
    return InputError(f"The policy {policy.name}{doing} raised {describe(error)}{_hint(error)}")


def on_task(task: Any) -> str:
    part = f"subtask {task.subtask} of " if getattr(task, "subtask", 0) else ""
    return f"on {part}task {task.id} (vehicle {task.vehicle}, at {task.time_s:.3f} s)"


def _hint(error: Exception) -> str:
    if isinstance(error, AttributeError) and isinstance(error.obj, Task | Option | Outcome):
        return f" {suggest(error.name or '', error.obj._fields)}"
    if isinstance(error, TypeError) and "positional argument" in str(error):
        return " The methods are choose(self, task, options) and hear(self, outcome)."
    if isinstance(error, ValueError) and "read-only" in str(error):
        return " With aged telemetry, only overhear may change fleet, and only a Swap weights."
    if isinstance(error, IndexError):
        return " The number of options depends on the scenario: use len(options)."
    return ""
