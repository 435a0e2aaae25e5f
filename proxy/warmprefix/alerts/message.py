"""News as one Slack message. A client's label appears only as plain text, or encoded in a link."""

from collections.abc import Sequence
from html import escape
from urllib.parse import quote, urlencode

from warmprefix.advice import ADVICE
from warmprefix.alerts.news import MAX_LISTED, Fall, News, Recovery
from warmprefix.reports.figures import Document
from warmprefix.telemetry.metrics import label
from warmprefix.words import counted

# Slack refuses a block of more than 3,000 characters.
_MAX_LINK_CHARS = 2000
# Slack's mentions and links stand between angle brackets.
_NO_BRACKETS = str.maketrans("<>", "\u2039\u203a")


def slack_message(news: Sequence[News], dashboard: str) -> Document:
    parts = [
        (_fall(it) if isinstance(it, Fall) else _recovery(it), _link(dashboard, it))
        for it in news[:MAX_LISTED]
    ]
    if rest := news[MAX_LISTED:]:
        fell = sum(isinstance(it, Fall) for it in rest)
        counts = {"fell": fell, "recovered": len(rest) - fell}
        lines = [
            f"Reuse {how} in {counted(n, 'more application')}." for how, n in counts.items() if n
        ]
        parts.append(("\n".join(lines), f"{dashboard}/"))
    blocks: list[Document] = []
    for text, link in parts:
        anchor = f"<{escape(link, quote=False)}|Open the dashboard>"
        blocks += [
            {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}},
            {"type": "context", "elements": [{"type": "mrkdwn", "text": anchor, "verbatim": True}]},
        ]
    # Slack shows the blocks, and uses `text` for notifications.
    whole = escape("\n\n".join(f"{text}\n{link}" for text, link in parts), quote=False)
    return {"text": whole, "blocks": blocks, "mrkdwn": False, "unfurl_links": False}


def _fall(fall: Fall) -> str:
    cause, place, line, mode = (fall.finding[it] for it in ("cause", "place", "line", "fixed_by"))
    where = (f" in {_plain(place)}" if place else "") + (f", line {line}" if line else "")
    lines = [
        f"Cache reuse fell from {fall.usual:.0%} to {fall.reuse:.0%} in {_subject(fall)}.",
        f"Cause: {cause}{where}. {ADVICE.get(cause, '').replace('`', '')}",
    ]
    if mode:
        lines.append(f'Or set mode = "{mode}" for this application.')
    if fall.usd_a_day is None:
        lines.append("Its cost is unknown, since the model has no price.")
    else:
        traffic = "the last day's" if fall.is_by_last_day else "the present"
        lines.append(f"It costs about ${fall.usd_a_day:,.2f} a day at {traffic} traffic.")
    return "\n".join(lines)


def _recovery(recovery: Recovery) -> str:
    text = (
        f"Cache reuse recovered to {recovery.reuse:.0%} in {_subject(recovery)}."
        f" It was {recovery.usual:.0%} before the fall."
    )
    if recovery.mended:
        text += f"\nwarmprefix mends a change that its requests still have: {recovery.mended}."
    return text


def _subject(news: News) -> str:
    return f'"{_plain(news.app)}"' + (f', release "{_plain(news.release)}"' if news.release else "")


def _plain(text: str) -> str:
    return label(text).translate(_NO_BRACKETS)


def _link(dashboard: str, news: News) -> str:
    filters = {"app": news.app} | ({"release": news.release} if news.release else {})
    link = f"{dashboard}/?{urlencode(filters, quote_via=quote, errors='replace')}"
    return link if len(link) <= _MAX_LINK_CHARS else f"{dashboard}/"
