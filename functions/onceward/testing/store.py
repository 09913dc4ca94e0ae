"""The ledger's table in memory. One suite of tests holds it and DynamoDB to the same behaviour."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, cast

from onceward.batches import chunks
from onceward.clock import Clock
from onceward.ledger import items, table
from onceward.ledger.entry import State
from onceward.ledger.items import Item
from onceward.ledger.store import LostSwapError, Store
from onceward.testing.faults import CLAIM, Faults


class MemoryStore(Store):
    """Its indexes never lag, and its items never expire."""

    def __init__(self, name: str, clock: Clock, faults: Faults) -> None:
        super().__init__(cast("Any", None), name, clock)  # Each use of the client is replaced.
        self.items: dict[str, Item] = {}
        self._faults = faults

    def get(self, item_id: str) -> Item | None:
        with self._faults.step(f"reading {_words(item_id)}", "store"):
            return self.items.get(item_id)

    def patch(self, item_id: str, fields: Item, remove: Collection[str] = ()) -> Item:
        with self._faults.step(f"writing {item_id}", "store"):
            whole = {table.KEY: {"S": item_id}, **self.items.get(item_id, {}), **fields}
            self.items[item_id] = {name: whole[name] for name in whole if name not in remove}
            return self.items[item_id]

    def get_many(self, item_ids: Sequence[str]) -> Iterator[Item]:
        with self._faults.step("reading several items", "store"):
            found = [self.items[each] for each in dict.fromkeys(item_ids) if each in self.items]
        yield from found

    def swap(
        self,
        item: Item,
        revision: str | None,
        puts: Sequence[Item] = (),
        deletes: Sequence[str] = (),
    ) -> None:
        with self._faults.step(_write_in_words(item), "store"):
            current = self.items.get(item[table.KEY]["S"])
            stored = current["revision"]["S"] if current and "revision" in current else None
            if stored == revision:
                self.items.update({each[table.KEY]["S"]: each for each in (item, *puts)})
                for item_id in deletes:
                    self.items.pop(item_id, None)
            elif stored != item["revision"]["S"]:  # A write that is repeated counts as done.
                raise LostSwapError(current)

    def swap_many(self, swaps: Sequence[tuple[Item, str | None]]) -> list[str | None]:
        def one(item: Item, revision: str | None) -> str | None:
            try:
                self.swap(item, revision)
            except LostSwapError:
                return "ConditionalCheckFailed" if revision else "DuplicateItem"
            return None

        return [one(*each) for each in swaps]

    def query(
        self, index: table.Index, partition: str, low: float, high: float, **options: Any
    ) -> Iterator[Any]:
        unknown = options.keys() - {"Limit", "ScanIndexForward", "Select"}
        if index not in table.INDEXES or unknown:
            raise ValueError(f"the table in memory can't query {index.name} with {options}")

        def position(item: Item) -> float:
            return float(item[index.sort]["N"])

        with self._faults.step(f"reading the index {index.name}", "store"):
            found = [
                {name: item[name] for name in (table.KEY, index.partition, index.sort)}
                for item in self.items.values()
                if item.get(index.partition) == {"S": partition}
                and index.sort in item
                and low <= position(item) <= high
            ]
        found.sort(key=position, reverse=not options.get("ScanIndexForward", True))
        for page in list(chunks(found, options.get("Limit", len(found)))) or [[]]:
            counts = {"Count": len(page), "ScannedCount": len(page)}
            yield counts if options.get("Select") == "COUNT" else {**counts, "Items": page}


def _words(item_id: str) -> str:
    kind, _, name = item_id.partition("#")
    return "the job" if kind == "job" else f"the stored {name.partition('#')[0]}"


def _write_in_words(item: Item) -> str:
    if "entry" not in item:
        return f"writing {_words(item[table.KEY]['S'])}"
    state = items.decode(item).state
    return CLAIM if state is State.RUNNING else f"recording the job as {state}"
