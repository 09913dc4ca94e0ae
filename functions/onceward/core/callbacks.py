"""A receiver's callback, which may bring evidence."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from onceward.ledger.entry import TAG

URL_VARIABLE = "ONCEWARD_CALLBACK_URL"


@dataclass(frozen=True)
class Callback:
    """A request to the job's public address. Anyone may have sent it."""

    # As the sender wrote it, with its query.
    url: str
    # Their names are in small letters.
    headers: Mapping[str, str]
    body: bytes

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.url).query))

    @property
    def tag(self) -> str:
        """The tag that `callback_url` put in the address, or nothing."""
        return self.query.get(TAG, "")
