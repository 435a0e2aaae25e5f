"""A replay that failed is both a replay and an error, and is left out of the replies once."""

from tests.ledger.samples import record


async def test_the_spend_and_the_summary_count_the_same_replies(admin):
    answered = {"input_tokens": 1000, "cached_tokens": 0, "cost_usd": 1.0, "saved_usd": 0.0}
    cut = record(replayed=True, cost_usd=0, status=500, error="proxy_error")
    await admin.fill(record(**answered), record(**answered), cut)

    (app,) = (await admin.get("spend"))["apps"]
    assert app["coverage"]["replies"] == (await admin.get("summary"))["coverage"]["replies"] == 2
