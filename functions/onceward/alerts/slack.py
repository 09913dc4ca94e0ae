"""From an SNS message, an alarm's or a notice, to a post in Slack."""

import html
import json
import re
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import Any

import requests

from onceward.alerts import receivers
from onceward.alerts.settings import PAGE, WARNING, AlertSettings
from onceward.core import http
from onceward.core.runtime import Runtime
from onceward.errors import OncewardError

# Three tries fit the function's 20 s. After them, the queue brings the message back.
_WAITS = (1, 2, None)
_TIMEOUTS = (2, 3)
_LONGEST_WAIT = 3
# Slack cuts at 40,000 characters.
_LONGEST_TEXT = 30_000
_NO_ADDRESS = "alerts.slack_webhook_secret must hold the webhook's address and nothing else"


class SlackError(OncewardError):
    """Slack didn't take the post. The text never holds the webhook's address, a secret."""


def forward(runtime: Runtime, envelope: Mapping[str, Any]) -> None:
    settings = AlertSettings(**runtime.settings["alerts"])
    if (text := render(envelope, settings.slack_page_mention, partial(_details, runtime))) is None:
        return
    for wait in _WAITS:
        # A retry reads the secret afresh, in case the webhook has been replaced.
        url = runtime.secret(settings.slack_webhook_secret or "", fresh=wait != _WAITS[0])
        problem, asked = _post(url, text)
        if problem is None:
            runtime.log.write("slack_posted", sns_message_id=envelope["MessageId"])
            return
        if wait is None or asked > _LONGEST_WAIT:
            error = SlackError(problem)
            runtime.log.failure("slack_failed", error, sns_message_id=envelope["MessageId"])
            raise error
        runtime.clock.sleep(max(wait, asked))


def check(runtime: Runtime) -> str:
    """Read the secret as a post would. Only a post can show that Slack still takes it."""
    name = runtime.settings["alerts"]["slack_webhook_secret"]
    if not re.fullmatch(r"https?://[^\s/]+/\S+", runtime.secret(name, fresh=True)):
        raise SlackError(_NO_ADDRESS)
    return f"{name} holds an address; nothing was posted"


def _details(runtime: Runtime, alarm: str) -> str:
    """For an alarm about failing receivers: which they are."""
    stage = re.escape(runtime.settings["stage"])
    if not (name := re.fullmatch(f"onceward-{stage}-(.+)-{receivers.ALARM}", alarm)):
        return ""
    try:
        return receivers.text(name[1], receivers.failing(runtime.values, name[1]))
    except Exception as error:  # noqa: BLE001 - logged; the page must go out all the same
        runtime.log.failure("notice_failed", error, alarm=alarm)
        return ""


def render(
    envelope: Mapping[str, Any], page_mention: str, details: Callable[[str], str] = lambda _: ""
) -> str | None:
    """None for a change that is no news: each new alarm reports that it is fine."""
    try:
        alarm = json.loads(envelope["Message"])
    except ValueError:
        alarm = None
    if not isinstance(alarm, dict) or "AlarmName" not in alarm:
        title = envelope.get("Subject") or "onceward"
        return f":mag: *{_escaped(title)}*\n{_escaped(envelope['Message'])}"

    name, description = _escaped(alarm["AlarmName"]), alarm.get("AlarmDescription") or ""
    # A post that was retried may arrive after a later one.
    when = f"{datetime.fromisoformat(alarm['StateChangeTime']):%Y-%m-%d %H:%M:%S} UTC"
    if alarm["NewStateValue"] == "ALARM":
        page = description.startswith(PAGE)
        mention = f" <!{page_mention}>" if page and page_mention != "none" else ""
        what, _, advice = description.partition("\n")
        description = "\n".join(filter(None, [what, details(alarm["AlarmName"]), advice]))
        return (
            f"{':rotating_light:' if page else ':warning:'} *{name}* since {when}{mention}\n"
            f"{_escaped(description)}\nCloudWatch: {_escaped(alarm['NewStateReason'])}"
        )
    if alarm["OldStateValue"] == "ALARM":
        what = description.partition("\n")[0].removeprefix(PAGE).removeprefix(WARNING)
        return f":white_check_mark: *{name}* cleared at {when}\nIt was: {_escaped(what)}"
    return None


def _escaped(text: str) -> str:
    """Escape the three characters that are markup to Slack, or `<!channel>` would ping everyone."""
    return html.escape(text, quote=False)[:_LONGEST_TEXT]


def _post(url: str, text: str) -> tuple[str | None, int]:
    """What went wrong, if anything, and how long Slack asks us to wait."""
    document = {"text": text, "unfurl_links": False, "unfurl_media": False}
    try:
        with http.session(_TIMEOUTS[1]) as session:
            response = session.post(url, json=document, timeout=_TIMEOUTS, allow_redirects=False)
    except ValueError:
        return _NO_ADDRESS, 0
    except requests.RequestException as error:
        return f"Slack didn't answer: {type(error).__name__}", 0
    refusal = _refusal(response.text)
    if 200 <= response.status_code < 300 and refusal is None:
        return None, 0
    asked = response.headers.get("Retry-After", "")
    # Slack's own errors are one word. Any other page may quote the address.
    word = refusal if refusal and refusal.isidentifier() else ""
    problem = f"Slack answered HTTP {response.status_code} {word[:80] or 'without ok'}"
    return problem, int(asked) if asked.isdecimal() else 0


def _refusal(body: str) -> str | None:
    """What a body says against the post, if anything. Slack can refuse one with a 200."""
    try:
        document = json.loads(body)
    except ValueError:
        return None if body.strip().casefold() in {"", "ok"} else body.strip()
    refused = isinstance(document, dict) and not document.get("ok", True)
    return str(document.get("error", "")) if refused else None
