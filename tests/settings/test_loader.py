import pytest

from warmprefix.settings import ConfigError, Settings, load_settings
from warmprefix.settings.presets import PRESETS

FILE = """\
# Café
upstream = "http://127.0.0.1:9/v1"
profile = "llamacpp"
mode = "reorder"
preset = "mantle"
admin_port = 9001
session_headers = ["x-thread"]

[[sections]]
heading = "## Cart"
tier = "turn"

[limits]
max_body_bytes = 1000

[upstreams.lab]
url = "https://api.openai.com/v1"
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(file="port = 8484", flags=None, warn=pytest.fail, **environ):
        (tmp_path / "w.toml").write_bytes(file if isinstance(file, bytes) else file.encode())
        return load_settings(flags, config="w.toml", environ=environ, warn=warn)

    return load


def mistake(load, *arguments, **environ):
    with pytest.raises(ConfigError) as caught:
        load(*arguments, **environ)
    [line] = str(caught.value).splitlines()
    return line


def test_nothing_set_means_openrouter_in_repair_mode_on_loopback():
    settings = load_settings(environ={})

    [(segment, upstream)] = settings.routes.items()
    assert (segment, upstream.name, upstream.mode) == ("", "default", "repair")
    assert (upstream.urls, upstream.profile) == (("https://openrouter.ai/api/v1",), "openrouter")
    assert (settings.host, settings.port) == ("127.0.0.1", 8484)
    assert (settings.admin_host, settings.admin_port) == ("127.0.0.1", 8485)


def test_a_flag_beats_the_environment_which_beats_the_file(load):
    assert load("PORT = 1").port == 1
    assert load("PORT = 1", WARMPREFIX_PORT="").port == 1
    assert load("PORT = 1", WARMPREFIX_PORT="2").port == 2
    assert load("PORT = 1", {"port": "3"}, WARMPREFIX_PORT="2").port == 3


def test_the_environment_gives_lists_and_single_keys_of_a_table(load):
    settings = load(
        FILE,
        WARMPREFIX_UPSTREAM="http://a/v1, http://b/v1/ http://A/v1\r",
        WARMPREFIX_LIMITS_MAX_STATE_BYTES="5000",
    )

    assert settings.upstream == ("http://a/v1", "http://b/v1")
    assert (settings.limits.max_state_bytes, settings.limits.max_body_bytes) == (5000, 1000)


def test_kubernetes_service_variables_are_not_settings(load):
    links = {
        "WARMPREFIX_PORT": "tcp://127.0.0.1:80",
        "WARMPREFIX_PORT_80_TCP": "tcp://127.0.0.1:80",
        "WARMPREFIX_PORT_80_TCP_PORT": "80",
        "WARMPREFIX_SERVICE_HOST": "127.0.0.1",
        "WARMPREFIX_SERVICE_PORT_HTTP": "80",
        "WARMPREFIX_ADMIN_PORT": "tcp://127.0.0.1:81",
        "WARMPREFIX_ADMIN_SERVICE_PORT": "81",
        "WARMPREFIX_REDIS_PORT": "tcp://127.0.0.1:6379",
    }
    assert load(FILE, **links) == load(FILE)


def test_a_foreign_variable_is_ignored_with_a_warning(load):
    warnings = []

    assert load(warn=warnings.append, WARMPREFIX_IMAGE_TAG="1") == Settings()
    assert warnings == ["WARMPREFIX_IMAGE_TAG is not a setting, and is ignored"]


def test_an_empty_file_is_pointed_out(load):
    warnings = []

    assert load("", warn=warnings.append) == Settings()
    assert warnings == ["w.toml holds no settings"]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_how_the_file_was_saved_changes_nothing(load, encoding, newline):
    assert load(FILE.replace("\n", newline).encode(encoding)) == load(FILE)


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("admin_port", "Admin-Port"),
        ("9001", '"9001"'),
        ("llamacpp", "llama.cpp"),
        ("reorder", "REORDER"),
        ("mantle", " Mantle"),
        ('["x-thread"]', '"X-Thread"'),
        ("[[sections]]", "[[Sections]]"),
        ('tier = "turn"', 'Tier = "Turn"'),
        ("max_body_bytes", "max-body-bytes"),
        ("upstreams.lab", "UPSTREAMS.Lab"),
    ],
)
def test_spelling_changes_nothing(load, clean, typed):
    assert clean in FILE
    assert load(FILE.replace(clean, typed)) == load(FILE)


@pytest.mark.parametrize(
    ("pasted", "expected"),
    [
        ("http://h/v1//", "http://h/v1"),
        (" HTTP://H:81/Team/v1/Chat/Completions/ ", "http://h:81/Team/v1"),
        ("http://h/v1/responses", "http://h/v1"),
        ("http://[::1]:81/v1/messages", "http://[::1]:81/v1"),
        ("http://messages", "http://messages"),
        ("https://api.anthropic.com/", "https://api.anthropic.com/v1"),
        ("https://api.anthropic.com/v1/messages", "https://api.anthropic.com/v1"),
    ],
)
def test_a_pasted_url_is_understood(pasted, expected):
    assert Settings(upstream=pasted).upstream == (expected,)


def test_a_named_upstream_inherits_all_but_the_profile(load):
    settings = load(
        FILE
        + '[upstreams.own]\nurls = ["http://a", "http://b"]\nmode = "observe"\n'
        + 'preset = "worksmith"\nsections = [{tag = "x", tier = "clock"}]'
    )

    lab, own = settings.routes["lab"], settings.routes["own"]
    assert (lab.profile, lab.mode) == ("openai", "reorder")
    assert lab.sections == settings.sections + PRESETS["mantle"]
    assert (own.urls, own.profile, own.mode) == (("http://a", "http://b"), "generic", "observe")
    assert own.sections[0].tag == "x"
    assert own.sections[1:] == settings.sections + PRESETS["worksmith"]


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("prot = 1", "prot: unknown key; did you mean 'port'?"),
        ('profile = "opnai"', "profile: unknown name 'opnai'; did you mean 'openai'?"),
        ('mode = "x"', "mode: unknown name 'x'; choose from observe, repair, reorder"),
        ("[profiles.antropic]", "profiles.antropic: unknown name 'antropic'; did you mean 'anth"),
        ("[limits]\nmax_body = 1", "limits.max_body: unknown key; did you mean 'max_body_bytes'?"),
        ('[limits]\nmode = "observe"', "limits.mode: this key belongs above the first [table]"),
        ("limits = 1", "limits: should be a table"),
        ("port = 70000", "port: should be less than or equal to 65535"),
        ("port = true", "port: should be a number"),
        ("port = 1\nPort = 2", "Port: already given as 'port'"),
        ('host = "localhost:80"', "host: give a host name or address alone"),
        ('session_headers = ["a:b"]', "session_headers[0]: not a valid header name"),
        ("upstream = []", "upstream: give at least one URL"),
        ('upstream = "localhost:80"', "upstream[0]: the URL must start with http://"),
        ('upstream = "http://h:x"', "upstream[0]: the URL's host or port is not valid"),
        ("[upstreams.a]", "upstreams.a: give exactly one of url and urls"),
        ('[upstreams.V1]\nurl = "http://h"', "upstreams.V1: this name belongs to"),
        ('[upstreams."a/b"]\nurl = "http://h"', "upstreams.a/b: an upstream's name is part of"),
        ('[sections]\ntag = "a"', "sections: should be a list of tables"),
        ('[[sections]]\ntag = "a"', "sections[0].tier: this key is required"),
        ('[[sections]]\nline = "("\ntier = "clock"', "sections[0].line: not a valid RE2 pattern"),
        ('"a\\nb" = 1', "a\\nb: unknown key"),
        ("mode = observe", "not valid TOML: Invalid value (at line 1, column 8), in mode"),
        ("port =\xa01", "not valid TOML: Invalid value (at line 1, column 7), in port; the line"),
        ("\n# Café".encode("cp1252"), "line 2 is not UTF-8"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_cause(load, file, expected):
    assert mistake(load, file).startswith(f"w.toml: {expected}")


def test_a_mistake_is_told_in_the_terms_of_its_source(load):
    assert mistake(load, FILE, {"preset": "mantel"}).startswith("--preset: ")
    assert mistake(load, FILE, WARMPREFIX_MODE="x").startswith("WARMPREFIX_MODE: ")
    assert mistake(load, WARMPREFIX_UPSTRAEM="x").endswith("did you mean WARMPREFIX_UPSTREAM?")
    assert mistake(load, "port = 8485") == "port and admin_port are both 8485; change one"


@pytest.mark.parametrize(
    "file",
    [
        "secret = hunter2",
        'secret = "hunter2',
        'secret = ["hunter2"]',
        'secert = "hunter2"',
        'upstream = "http://me:hunter2@h/v1"',
        'upstream = "http://me:hunter2/v1"',
        'upstream = "http://h/v1?key=hunter2"',
        'upstream = "hunter2"',
    ],
)
def test_no_mistake_repeats_a_secret(load, file):
    assert "hunter2" not in mistake(load, file)


def test_the_secret_is_kept_but_not_shown(load):
    settings = load(WARMPREFIX_SECRET="hunter2\n")

    assert settings.secret.get_secret_value() == "hunter2"
    assert "hunter2" not in repr(settings) + settings.model_dump_json()


def test_a_variable_that_holds_a_key_or_token_is_no_misspelt_setting(tmp_path):
    config = tmp_path / "keys.toml"
    config.write_text('[tenants.ci]\ntoken_env = "WARMPREFIX_TOKEN"\n')
    environ = {"WARMPREFIX_API_KEY_ENV": "WARMPREFIX_API_KEY"}
    environ |= {"WARMPREFIX_API_KEY": "key", "WARMPREFIX_TOKEN": "token"}

    settings = load_settings(config=config, environ=environ, warn=pytest.fail)

    assert settings.api_key_env == "WARMPREFIX_API_KEY"
    with pytest.raises(ConfigError, match="WARMPREFIX_TOKEN: unknown setting"):
        load_settings(environ=environ)


@pytest.mark.parametrize("value", ["[" * 5000, "1" * 5000], ids=["deep", "long"])
def test_a_value_that_python_cannot_hold_is_one_line(load, value):
    assert mistake(load, f"port = {value}") == "w.toml: a value is too long or nested too deeply"


def test_a_tilde_in_the_data_folder_is_read_as_a_shell_reads_it(load, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert load('data_dir = "~/data"').data_folder == tmp_path / "data"
    assert str(load('data_dir = "~nobody-here"').data_folder) == "~nobody-here"
