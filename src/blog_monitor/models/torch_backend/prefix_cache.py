"""The index of the KV cache: which slot holds the keys and values of which token of which prefix."""

import itertools
from collections import OrderedDict
from collections.abc import Sequence

_ROOT_NODE = -1


class PrefixCache:
    """A trie with one slot per token, so that sequences share the slots of their common prefix.

    Sequences own nothing: a token that was evicted is computed again.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        # (parent node ID, token) to (node ID, slot), least recently used first. Node IDs are never reused,
        # so the descendants of an evicted node are unreachable.
        self._nodes: OrderedDict[tuple[int, int], tuple[int, int]] = OrderedDict()
        self._node_ids = itertools.count()

    def allocate_slots(self, tokens: Sequence[int], max_new_tokens: int) -> tuple[list[int], int]:
        """Return slots for the cached prefix of `tokens` and up to `max_new_tokens` more, and that prefix's
        length. The caller must fill the new slots, and use at most `capacity` slots in one forward pass.
        """
        nodes, node_id = self._nodes, _ROOT_NODE
        slots: list[int] = []
        for token in tokens:
            if (node := nodes.get(key := (node_id, token))) is None:
                break
            nodes.move_to_end(key)
            node_id, slot = node
            slots.append(slot)
        cached_length = len(slots)
        for token in tokens[cached_length : cached_length + max_new_tokens]:
            slot = len(nodes) if len(nodes) < self.capacity else nodes.popitem(last=False)[1][1]
            key, node_id = (node_id, token), next(self._node_ids)
            nodes[key] = node_id, slot
            slots.append(slot)
        return slots, cached_length
