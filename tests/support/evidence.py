"""Channels whose providers report back, and the way from a stand-in's report to the ledger."""

from onceward.core.callbacks import URL_VARIABLE
from onceward.testing.runtime import url_event

TOKEN = "onceward/stand-in/twilio"
CHANNELS = {
    "twilio": {
        "provider": "twilio",
        "account_sid": "AC" + "0" * 32,
        "sender": "+15550199",
        "token_secret": TOKEN,
        "callbacks": True,
    },
    "ses": {"provider": "ses", "sender": "us@example.com", "events": True},
}


def use(world, provider):
    """Make it the default channel's provider, and return its stand-in."""
    channel = {**CHANNELS[provider], "url": f"{world.standins.url}/{provider}"}
    world.configure("messages.channels", default=channel)
    variables = world.resources.variables
    if URL_VARIABLE not in variables:
        variables[URL_VARIABLE] = "https://callbacks.test/"
        world.resources.add_queues("message", kinds=["EVIDENCE"])
    return getattr(world.standins, provider)


def as_event(report):
    return url_event(report["url"], report["body"].encode(), report["headers"])
