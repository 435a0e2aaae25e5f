"""Knows a summary of earlier messages by its opening words."""

import re

_OPENING_BYTES = 400
# "Summarise this" asks for one, and is none.
_SUMMARY = re.compile(
    "summar(?!i[sz]e\\b)|compact(?:ed|ion)|condensed|recap\\b|checkpoint|so far"
    "|(?:previous|earlier|prior) conversation"
    "|zusammenfassung|résumé|resumen|resumo|riassunto|samenvatting|摘要|总结|要約|요약".encode()
)
_OF_A_CONVERSATION = re.compile(
    r"\A\W*summary\W*[:>\n]"
    "|conversa|session|context|so far|earlier|previous|gespräch|对话|会話|대화".encode(),
    re.IGNORECASE,
)


def mentions_summary(text: bytes) -> bool:
    return _SUMMARY.search(text[:_OPENING_BYTES].lower()) is not None


def summarises_a_conversation(text: bytes) -> bool:
    opening = text[: _OPENING_BYTES // 2]
    return mentions_summary(opening) and _OF_A_CONVERSATION.search(opening) is not None
