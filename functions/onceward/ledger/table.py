"""The shape of the ledger table, which the stack creates and the ledger queries."""

from typing import NamedTuple

KEY = "id"
TTL = "expiration"

# Index partitions for each job and state. One partition takes 1,000 writes a second.
# Items carry their shard, so this may grow but never shrink.
SHARDS = 4


class Index(NamedTuple):
    """A keys-only global index: a string partition key and a numeric sort key."""

    name: str
    partition: str
    sort: str


DUE = Index("due", "due_shard", "due_at")
BY_STATE = Index("by_state", "state_shard", "since")
BY_SUBJECT = Index("by_subject", "subject", "created_at")
BY_CONTACT = Index("by_contact", "contact", "created_at")
UNREPORTED = Index("unreported", "unreported", "since")
# The jobs that wait at a gate. CloudFormation adds only one index to a table in each deploy.
LINE = Index("line", "line", "rank")
INDEXES = (DUE, BY_STATE, BY_SUBJECT, BY_CONTACT, UNREPORTED, LINE)
# The attributes that a job's item has at some times and not at others.
_INDEXED = dict.fromkeys(name for index in INDEXES for name in (index.partition, index.sort))
SPARSE = (TTL, "parts", "original_from", *_INDEXED)
