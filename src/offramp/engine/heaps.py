"""Skew heaps of jobs, by rank and then by age. Each is named by the slot at its head.

Many heaps share one array of NODE rows, in which each job under way has the row of its slot.
"""

from offramp.arrays import Record, Records
from offramp.arrays.kernels import inline
from offramp.models.topology import NONE


@inline
def insert(nodes: Records, head: int, slot: int, rank: float, age: int) -> int:
    """Returns the heap's new head. That of an empty heap is NONE."""
    node = nodes[slot]
    node.rank, node.age, node.left, node.right = rank, age, NONE, NONE
    return _merge(nodes, head, slot)


@inline
def remove(nodes: Records, head: int, slot: int) -> int:
    """Returns the heap's new head."""
    node = nodes[slot]
    rest = _merge(nodes, node.left, node.right)
    if slot == head:
        return rest
    parent = nodes[node.parent]
    if parent.left == slot:
        parent.left = rest
    else:
        parent.right = rest
    if rest != NONE:
        nodes[rest].parent = node.parent
    return head


@inline
def _merge(nodes: Records, one: int, other: int) -> int:
    if one == NONE or other == NONE:
        return max(one, other)
    if _ahead(nodes[other], nodes[one]):
        one, other = other, one
    head = one
    while other != NONE:
        above, parent = one, nodes[one]
        one, parent.right = parent.right, parent.left
        if one == NONE or _ahead(nodes[other], nodes[one]):
            one, other = other, one
        parent.left, nodes[one].parent = one, above
    return head


@inline
def _ahead(node: Record, rival: Record) -> bool:
    return node.age < rival.age if node.rank == rival.rank else node.rank < rival.rank
