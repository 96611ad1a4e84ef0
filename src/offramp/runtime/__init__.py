"""A trained policy outside the simulator. Importing this loads neither JAX nor Numba."""

from offramp.runtime.broadcast import Broadcast, Lane, LinkState, ServerState, TierState, UnitState
from offramp.runtime.client import Client
from offramp.runtime.decision import Decision
from offramp.runtime.dispatcher import Dispatcher
from offramp.runtime.log import Log
from offramp.runtime.observer import Signal, Unit

__all__ = [
    "Broadcast",
    "Client",
    "Decision",
    "Dispatcher",
    "Lane",
    "LinkState",
    "Log",
    "ServerState",
    "Signal",
    "TierState",
    "Unit",
    "UnitState",
]
