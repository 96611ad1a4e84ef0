"""A copy of a Python policy for each vehicle, so that none learns ahead of the telemetry."""

import copy
import random
from collections import ChainMap, defaultdict
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from offramp.arrays import Floats, read_only
from offramp.messages.errors import InputError
from offramp.policies.base import BasePolicy, Policy
from offramp.scenario.schema import Scenario

#: Generators stay shared, or every vehicle would make the same draws.
_SHARED = (np.random.Generator, np.random.RandomState, random.Random, Scenario, ModuleType)
_KEPT = "_offramp_copies"

P = TypeVar("P", bound=BasePolicy)


class _Kept:
    """What a policy holds of its last run. It follows the policy into no copy and no process."""

    def __init__(self, read: Callable[[], dict[int, Any]] | None = None) -> None:
        self.read = read

    def __reduce__(self) -> tuple[Any, ...]:
        return _Kept, ()


def copies_of(policy: P) -> dict[int, P]:
    """After `run`, each vehicle's copy of the policy object as the run left it, by vehicle.

    A vehicle that never decided has none. The copies of a compiled policy differ in `memory`.
    """
    read = isinstance(policy, BasePolicy) and vars(policy).get(_KEPT, _Kept()).read
    if not read:
        raise InputError(
            "No vehicle has a copy of this policy. Pass the object itself to run. If it decided"
            " for all vehicles, as with live telemetry, then it holds what it recorded."
        )
    return read()


def keep_copies(policy: BasePolicy, read: Callable[[], dict[int, Any]] | None) -> None:
    vars(policy)[_KEPT] = _Kept(read)


def keep_memories(policy: BasePolicy, memories: Floats) -> None:
    """Those of a compiled policy, with a row for each vehicle."""
    keep_copies(policy, partial(_with_memories, _bare(policy), memories) if memories.size else None)


def _with_memories(policy: BasePolicy, memories: Floats) -> dict[int, Any]:
    return {vehicle: _bare(policy, memory=row) for vehicle, row in enumerate(memories)}


def _bare(policy: P, **others: Any) -> P:
    """The same attributes and some others, without what it keeps of a run."""
    twin = object.__new__(type(policy))
    vars(twin).update(vars(policy), **others, **{_KEPT: _Kept()})
    return twin


def by_vehicle(policy: Policy, scenario: Scenario) -> list[Callable[..., Any]]:
    """`choose`, `plan` and `hear`: the central policy's, or else the vehicle's own copy's."""
    if scenario.centralised or policy.sees_more:
        keep_copies(policy, None)
        return [policy.choose, policy.plan, policy.hear]
    call = (copies := _Copies(policy)).call
    keep_copies(policy, copies.recorded)
    return [
        lambda task, options: call(task.vehicle, "choose", task, options),
        lambda task, options, graph: call(task.vehicle, "plan", task, options, graph),
        lambda outcome: call(outcome.vehicle, "hear", outcome),
    ]


class _Copy(NamedTuple):
    policy: Policy
    #: For each of the policy's classes, this vehicle's values of its attributes.
    of_classes: list[dict[str, Any]]


class _Copies:
    """Vehicles share `weights` and `fleet`. Every other attribute, even a class's, is their own.

    A class may be reached by its name, so a vehicle's values are put into it for each call.
    """

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._classes = [cls for cls in type(policy).__mro__ if cls not in Policy.__mro__]
        data = [_data_of(cls) for cls in self._classes]
        self._copies = defaultdict[int, _Copy](partial(_copied, _copied(_Copy(policy, data))))
        self._fixed = [
            vars(cls).keys() - own.keys() for cls, own in zip(self._classes, data, strict=True)
        ]
        # Most classes have no data and gain none, so there is nothing to exchange.
        self._namespaces, self._stocked = list(map(vars, self._classes)), any(data)
        self._bare_size = sum(map(len, self._fixed))

    def call(self, vehicle: int, method: str, *arguments: Any) -> Any:
        its, of_classes = self._copies[vehicle]
        weights, fleet = self._policy.weights, self._policy.fleet
        its.weights = None if weights is None else _protected(weights)
        its.fleet = None if fleet is None else _protected(fleet)
        if any(of_classes) or self._stocked:
            self._exchange(of_classes)
        try:
            return getattr(its, method)(*arguments)
        finally:
            if any(of_classes) or sum(map(len, self._namespaces)) != self._bare_size:
                self._exchange(of_classes)

    def recorded(self) -> dict[int, Policy]:
        """The copies, each with its values of the classes' attributes as its own."""
        for its, of_classes in self._copies.values():
            for name, value in ChainMap(*of_classes).items():
                vars(its).setdefault(name, value)
        return {vehicle: its for vehicle, (its, _) in sorted(self._copies.items())}

    def _exchange(self, of_classes: list[dict[str, Any]]) -> None:
        """Give the classes these attributes, and keep their present ones in their place."""
        for index, cls in enumerate(self._classes):
            present, fixed, coming = cls.__dict__, self._fixed[index], of_classes[index]
            if not coming and len(present) == len(fixed):
                continue
            leaving = of_classes[index] = {name: present[name] for name in present.keys() - fixed}
            for name in leaving.keys() - coming.keys():
                delattr(cls, name)
            for name, value in coming.items():
                if name not in leaving or leaving[name] is not value:
                    setattr(cls, name, value)


def _data_of(cls: type) -> dict[str, Any]:
    """Its own attributes, without methods, properties and Python's bookkeeping."""
    return {
        name: value
        for name, value in vars(cls).items()
        if not (name.startswith(("__", "_abc_")) or hasattr(type(value), "__get__"))
    }


def _copied(original: _Copy) -> _Copy:
    policy, namespaces = original.policy, (vars(original.policy), *original.of_classes)
    shared = [policy.weights, policy.fleet] + [
        value
        for namespace in namespaces
        for name, value in namespace.items()
        if name in ("weights", "fleet") or isinstance(value, _SHARED)
    ]
    try:
        return copy.deepcopy(original, {id(thing): thing for thing in shared})
    except Exception as error:
        raise InputError(
            f"The policy {policy.name} cannot be copied for each vehicle: {error}."
            " Keep what vehicles share in self.weights."
        ) from error


def _protected(shared: Any) -> Any:
    """A vehicle that wrote to what all share would spread its news at once."""
    return read_only(shared) if isinstance(shared, np.ndarray) else shared
