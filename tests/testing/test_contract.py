"""The store and the queue in memory do what the emulator's DynamoDB and SQS do."""

import pytest

from onceward.clock import Clock
from onceward.core.outcomes import NotDelivered, Report
from onceward.core.runtime import Runtime
from onceward.core.values import SharedValues
from onceward.ledger import table
from onceward.ledger.items import attributes
from onceward.ledger.store import LostSwapError
from onceward.queue import Outgoing, wake_up
from onceward.testing.runtime import Memory
from onceward.testing.stage import StillClock
from tests.support.resources import LocalSession, Resources

each_index = pytest.mark.parametrize("index", table.INDEXES, ids=lambda index: index.name)


@pytest.fixture(params=["memory", "emulator"])
def parts(request):
    """A store, a queue, and the clock that they follow."""
    if request.param == "memory":
        memory = Memory("test", StillClock(1_800_000_000))
        yield memory.store, memory.queue("job"), memory.clock
        return
    backends = request.getfixturevalue("backends")
    resources = Resources(backends, jobs=["job"])
    runtime = Runtime({"stage": "test"}, resources.variables, LocalSession(backends), Clock())
    yield runtime.store, runtime.queue("job"), runtime.clock
    resources.close()


@pytest.fixture
def store(parts):
    return parts[0]


def item(name, revision="1", **fields):
    return attributes({"id": name, "revision": revision, **fields})


def test_a_swap_needs_the_stored_revision_and_tells_the_loser_what_is_there(store):
    with pytest.raises(LostSwapError) as lost:
        store.swap(item("a"), "0")
    assert (lost.value.current, store.get("a")) == (None, None)

    store.swap(item("a", "1", text="first"), None)
    for stale in (None, "0"):
        with pytest.raises(LostSwapError) as lost:
            store.swap(item("a", "2"), stale)
        assert lost.value.current == item("a", "1", text="first")

    store.swap(item("a", "2"), "1")
    assert store.get("a") == item("a", "2")


def test_a_swap_that_is_repeated_counts_as_done(store):
    for _ in range(2):
        store.swap(item("a"), None, puts=[item("b")])

    assert [store.get("a"), store.get("b")] == [item("a"), item("b")]


def test_each_swap_of_a_group_has_its_own_condition_and_leaves_what_a_swap_would(store):
    store.swap(item("a", "1", subject="s", created_at=1), None)
    store.swap(item("b", "1"), None)
    wanted = [(item("a", "2", line="l", rank=2), "1"), (item("b", "2"), "0"), (item("c"), None)]

    assert store.swap_many(wanted) == [None, "ConditionalCheckFailed", None]
    assert store.swap_many([(item("b", "3"), None), (item("d"), "1")]) == [
        "DuplicateItem",
        "ConditionalCheckFailed",
    ]
    assert [store.get(name) for name in "abcd"] == [wanted[0][0], item("b", "1"), item("c"), None]


def test_puts_and_deletes_happen_with_the_swap_or_not_at_all(store):
    store.swap(item("a", "1"), None, puts=[item("old")])
    with pytest.raises(LostSwapError):
        store.swap(item("a", "2"), "0", puts=[item("new")], deletes=["old"])
    assert list(store.get_many(["old", "new"])) == [item("old")]

    store.swap(item("a", "2"), "1", puts=[item("new")], deletes=["old", "absent"])
    assert list(store.get_many(["old", "new", "new"])) == [item("new")]


def test_a_patch_makes_the_item_and_keeps_the_attributes_that_it_does_not_name(store):
    store.patch("a", attributes({"x y": 1, "kept": 2}))

    patched = store.patch("a", attributes({"new": "3"}), remove=["x y", "absent"])

    assert patched == store.get("a") == attributes({"id": "a", "kept": 2, "new": "3"})


def test_a_value_is_changed_from_what_is_stored(store):
    values = SharedValues(store)
    assert values.read("count") is None

    results = [values.update("count", lambda n: ((n or 0) + 1, n)) for _ in range(3)]

    assert (results, values.read("count")) == ([None, 1, 2], 3)


@each_index
def test_an_index_gives_the_keys_of_one_partition_in_order_and_in_pages(store, index):
    for at in (10, 9, 2.5, 100, 1, 101):
        store.swap(item(f"at {at}", text="x", **{index.partition: "p", index.sort: at}), None)
    store.swap(item("elsewhere", **{index.partition: "q", index.sort: 5}), None)
    store.swap(item("no sort key", **{index.partition: "p"}), None)
    store.swap(item("no partition", **{index.sort: 5}), None)

    def pages(**options):
        found = (page["Items"] for page in store.query(index, "p", 2.5, 100, **options))
        return [[each["id"]["S"] for each in page] for page in found if page]

    assert pages() == [["at 2.5", "at 9", "at 10", "at 100"]]
    assert pages(Limit=3, ScanIndexForward=False) == [["at 100", "at 10", "at 9"], ["at 2.5"]]
    assert next(store.query(index, "p", 1, 1))["Items"] == [
        attributes({"id": "at 1", index.partition: "p", index.sort: 1})
    ]
    counted = list(store.query(index, "p", 2.5, 100, Select="COUNT", Limit=3))
    assert [page["Count"] for page in counted] == [3, 1]
    assert not any(page.get("Items") for page in counted)


@each_index
def test_an_item_leaves_an_index_with_its_attribute(store, index):
    store.swap(item("a", "1", **{index.partition: "p", index.sort: 1}), None)
    store.swap(item("a", "2"), "1")

    assert [(page["Count"], page["Items"]) for page in store.query(index, "p", 0, 9)] == [(0, [])]


def test_a_message_keeps_its_body_and_headers_and_is_hidden_until_it_is_handed_back(parts):
    _, queue, clock = parts
    sent = wake_up("키", hops=2, report=Report("token", NotDelivered("down")))
    queue.send(sent)

    (first,) = queue.receive(600)
    assert (first.body, first.headers(), first.receives) == (sent.body, sent.headers, 1)
    assert first.sent_at == pytest.approx(clock.now(), abs=600)
    assert queue.backlog() == 0

    queue.show_again(first, 0)
    (second,) = queue.receive(0)
    assert (second.id, second.sent_at, second.receives) == (first.id, first.sent_at, 2)
    assert (queue.delete([second]), queue.receive(0)) == (0, [])


def test_a_receive_gives_at_most_ten_and_no_delayed_message(parts):
    _, queue, _ = parts
    queue.send(Outgoing("later", delay=5000), *(Outgoing(str(n)) for n in range(12)))
    assert queue.backlog() == 12

    batches = [queue.receive(600), queue.receive(600)]

    assert [len(batch) for batch in batches] == [10, 2]
    assert {m.body for batch in batches for m in batch} == {str(n) for n in range(12)}
    assert {m.attribute for batch in batches for m in batch} == {None}


def test_a_message_appears_when_its_delay_or_its_hiding_ends(parts):
    _, queue, clock = parts
    queue.send(Outgoing("soon", delay=0.2))
    for receives in (1, 2):
        clock.sleep(1.1)
        assert [message.receives for message in queue.receive(1)] == [receives]
