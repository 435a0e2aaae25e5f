"""One sentence for each cause and shortfall, on what to change in the client."""

from warmprefix.record import Cause, Shortfall

CAUSE_ADVICE: dict[Cause, str] = {
    "clock": "Put the date or time in the newest user turn, or fix it for the whole conversation.",
    "volatile_id": "Send the id in a header or `metadata`, or put it in the newest user turn.",
    "memory_changed": "Put retrieved memory in the newest user turn, behind the history.",
    "section_changed": "Build this section once a conversation; send updates as new messages.",
    "section_order": "Keep sections and list items in one fixed order, the most stable first.",
    "tool_order": "Send the tools in one fixed order, not that of a set or of their discovery.",
    "tool_schema_order": "Build each tool's schema once, or serialise it with a fixed key order.",
    "tools_changed": "Send the same tools on every call, and narrow them with `tool_choice`.",
    "history_edited": "Leave earlier messages exactly as they were sent, and only append.",
    "history_truncated": "Drop old messages in large, rare steps instead of a few on every turn.",
    "compaction": "Compact rarely and deeply, since each summary starts the cache again.",
    "reserialized": "Send earlier tool calls and content back exactly as they were spelled.",
    "reasoning_dropped": "Send the model's reasoning back with its message on every later call.",
    "params_changed": "Keep this setting the same for the whole conversation.",
    "model_changed": "Stay on one model for the conversation, since each has a cache of its own.",
    "retrieved_context": "Keep the system prompt fixed, and send the documents in the newest user "
    "turn, behind the history.",
    "result_order": "Send the results of parallel calls in the same order on every call.",
    "call_ids_changed": "Store each tool call's id with it, and send that id back.",
    "cache_key_changed": "Keep one `prompt_cache_key` for a conversation and its forks.",
}
# In place of the advice for `history_edited`.
GROWING_TEXT_ADVICE = "Send the history as messages, one a turn, and not as one text that grows."

SHORTFALL_ADVICE: dict[Shortfall, str] = {
    "cold": "Nothing to fix in one request: start related prompts with the same text.",
    "too_short": "The prefix is under the provider's minimum, so put more stable text first.",
    # Wherever a prompt was read, its change has advice of its own.
    "prompt_changed": "The prefix changed; this log cannot show where. "
    "The proxy would name the line.",
    "proxy_edit": "warmprefix began or stopped an edit here, or spread the load over one more "
    "cache key; if that recurs, use `observe` mode.",
    "expired": "Ask for a longer cache lifetime (`--lengthen-markers` does it for a client), or "
    "ping idle prompts with `--keep-warm`.",
    "unmarked": "Put a cache marker at the end of the stable prefix, or let `repair` place them.",
    "lookback": "Add a second marker where the previous request ended.",
    "concurrent": "Send the others once the first reply has begun, as `--burst-wait` does.",
    "provider_switched": "Keep one session for the conversation, and leave `provider.order` unset.",
    "unexplained": "The provider missed a prefix that it should have had; if that recurs, check "
    "its profile.",
}
# For a finding, whose cause may be of either kind.
ADVICE = {str(name): text for name, text in [*CAUSE_ADVICE.items(), *SHORTFALL_ADVICE.items()]}
