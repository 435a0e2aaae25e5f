"""An endpoint behind a private CA."""

import ssl

import pytest
import trustme


@pytest.fixture
async def private(simulate, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    ca, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("127.0.0.1").configure_cert(tls)
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    return await simulate(tls)


@pytest.mark.parametrize("table", ["", "[upstreams.lab]\nurl = '{url}'\n"])
async def test_the_configured_ca_is_trusted(probe, private, tmp_path, table):
    (url, bodies), config = private, tmp_path / "w.toml"
    config.write_text(table.format(url=url) + f"ca_file = '{tmp_path}/ca.pem'")
    result = await probe("reuse", url, "--config", config, "--json")

    assert result.status == 0 and len(result.rows) == len(bodies) > 0


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("mode = 'observe'", "(unable to get local issuer certificate); name a private CA"),
        ("[upstreams.b]\nurl = 'https://127.0.0.1:1/v1'\nca_file = '{folder}/ca.pem'", "refused"),
        ("ca_file = '{folder}/absent.pem'", "absent.pem cannot be read"),
    ],
)
async def test_without_it_the_cause_is_named(probe, private, tmp_path, setting, said):
    (url, bodies), config = private, tmp_path / "w.toml"
    config.write_text(setting.format(folder=tmp_path))
    result = await probe("reuse", url, "--config", config)

    (line,) = result.complaints
    assert (result.status, bodies) == (2, []) and said in line
