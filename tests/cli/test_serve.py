import json
import signal
import socket
import time
from importlib.metadata import version

import pytest

from tests.cli.serving import run, serving
from tests.cli.upstream import QUESTION, echoing_upstream

UNUSED_UPSTREAM = ("--upstream", "http://127.0.0.1:9/v1")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_printed_base_url_serves_and_stdout_holds_only_records(stop):
    with (
        echoing_upstream() as origin,
        serving("--upstream", f"{origin}/api/v1/chat/completions/", stop=stop) as proxy,
    ):
        assert json.load(proxy.chat(QUESTION))["path"] == "/api/v1/chat/completions"

    [base_url] = proxy.base_urls
    assert base_url.startswith("http://127.0.0.1:")
    assert f"Anthropic SDK: {base_url.removesuffix('/v1')}\n" in proxy.banner
    assert [(r["event"], r["input_tokens"]) for r in proxy.records] == [("request", 9)]
    assert (proxy.process.returncode, proxy.stderr) == (0, "")


def test_a_request_in_flight_at_sigterm_is_answered_and_recorded():
    def stop_the_proxy():
        proxy.process.terminate()
        time.sleep(0.3)

    with echoing_upstream(stop_the_proxy) as origin, serving("--upstream", origin) as proxy:
        assert json.load(proxy.chat(QUESTION))["path"] == "/chat/completions"
        proxy.process.wait()

    assert [(r["status"], r["error"]) for r in proxy.records] == [(200, None)]
    assert proxy.process.returncode == 0


def test_named_upstreams_are_printed_and_served(tmp_path):
    config = tmp_path / "warmprefix.toml"
    with echoing_upstream() as origin:
        config.write_text(f'[upstreams.Local]\nurl = "{origin}/named"\nmode = "observe"\n')
        with serving("--upstream", origin, WARMPREFIX_CONFIG=str(config)) as proxy:
            assert json.load(proxy.chat(QUESTION, route=1))["path"] == "/named/chat/completions"

    assert proxy.base_urls[1].endswith("/local/v1")
    assert [(r["upstream"], r["mode"]) for r in proxy.records] == [("local", "observe")]


@pytest.mark.parametrize("flag", ["--port", "--admin-port"])
def test_a_busy_port_is_named(flag):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        done = run("serve", *UNUSED_UPSTREAM, "--port", 0, "--admin-port", 0, flag, port)

    [line] = done.stderr.splitlines()
    assert str(port) in line
    assert "in use" in line.lower()
    assert done.returncode == 2


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["serve", "--MODE", "reorde"], "--mode: unknown name 'reorde'; did you mean 'reorder'?"),
        (["serve", "--admin_port", "x"], "--admin-port: should be a whole number"),
        (["serve", "--upstraem", "x"], "--upstream"),
        (["serve", "--config", "absent.toml"], "absent.toml: cannot be read"),
        (["srve"], "serve"),
    ],
)
def test_a_mistake_gives_one_line_and_status_2(arguments, expected):
    done = run(*arguments)

    [line] = done.stderr.splitlines()
    assert expected in line
    assert (done.returncode, done.stdout) == (2, "")


def test_version_loads_no_subcommand():
    done = run("--version", PYTHONPROFILEIMPORTTIME="1")

    assert (done.returncode, done.stdout) == (0, f"warmprefix {version('warmprefix')}\n")
    assert "click" in done.stderr
    assert "aiohttp" not in done.stderr


def test_help_gives_defaults_and_offers_no_flag_for_the_secret():
    done = run("serve", "--help")

    assert "[default: 8484]" in done.stdout
    assert "--secret" not in done.stdout
