"""The demo's proxy and provider on a thread of their own, for a browser to visit."""

import asyncio
import json
import time
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Thread
from urllib.request import ProxyHandler, Request, build_opener

from warmprefix.cli.demo import play_history, staged

PATIENCE_S = 60
_open = build_opener(ProxyHandler({})).open


@dataclass
class Stage:
    url: str
    proxy_url: str

    def api(self, path):
        with _open(f"{self.url}/api/{path}", timeout=PATIENCE_S) as reply:
            return json.load(reply)

    def chat(self, app, system, *, upstream="openai", model="gpt-4.1", turns=1):
        """Send one request of a conversation, and wait until the ledger has it."""
        before = self.api("summary")["requests"]
        messages = [{"role": "system", "content": system}, {"role": "user", "content": app}]
        for turn in range(1, turns):
            messages.append({"role": "assistant", "content": f"Answer {turn}"})
            messages.append({"role": "user", "content": f"Question {turn}"})
        request = Request(
            f"{self.proxy_url}/{upstream}/v1/chat/completions",
            json.dumps({"model": model, "messages": messages}).encode(),
            {"content-type": "application/json", "x-warmprefix-app": app},
        )
        _open(request, timeout=PATIENCE_S).close()
        self.wait_for(before + 1)

    def wait_for(self, requests):
        deadline = time.monotonic() + PATIENCE_S
        while self.api("summary")["requests"] < requests:
            assert time.monotonic() < deadline, "the ledger is missing requests"
            time.sleep(0.05)


@contextmanager
def in_background(context):
    """Enter an async context on its own thread. Yields its value, and a runner of coroutines."""
    loop = asyncio.new_event_loop()
    thread = Thread(target=loop.run_forever, daemon=True)
    thread.start()

    def run(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result(PATIENCE_S)

    try:
        value = run(context.__aenter__())
        try:
            yield value, run
        finally:
            run(context.__aexit__(None, None, None))
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextmanager
def running_stage(hours):
    """With this many hours of history, and no traffic after it."""
    with in_background(staged(hours=hours)) as ((service, traffic), run):
        stage = Stage(f"http://127.0.0.1:{service.admin_port}", f"http://127.0.0.1:{service.port}")
        stage.wait_for(run(play_history(traffic)))
        yield stage
