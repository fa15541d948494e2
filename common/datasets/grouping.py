"""Grouping items that share a key, such as the pairs of one eye."""

from collections.abc import Hashable, Iterable, Sequence


def find_connected_components(keys_by_item: Sequence[Iterable[Hashable]]) -> list[int]:
    """Return, for each item, the lowest index that is connected to it through shared keys."""
    parent = list(range(len(keys_by_item)))

    def find_root(item: int) -> int:
        while parent[item] != item:
            parent[item] = parent[parent[item]]
            item = parent[item]
        return item

    first_item_by_key: dict[Hashable, int] = {}
    for item, keys in enumerate(keys_by_item):
        for key in keys:
            first, second = sorted(
                (find_root(item), find_root(first_item_by_key.setdefault(key, item)))
            )
            parent[second] = first
    return [find_root(item) for item in range(len(keys_by_item))]
