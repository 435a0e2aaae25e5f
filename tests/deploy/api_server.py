"""A real kube-apiserver on etcd. It admits or refuses objects, and runs no pod."""

import os
import secrets
import subprocess
from contextlib import ExitStack, contextmanager

import trustme
import yaml

from tests.deploy.running import running, wait_for
from tests.support.ports import free_port
from tests.support.programs import require


@contextmanager
def api_server(folder):
    """Yield `kubectl(*arguments, objects=())`, which returns the finished process."""
    token, key, certificate = secrets.token_hex(), folder / "key.pem", folder / "certificate.pem"
    (folder / "tokens.csv").write_text(f"{token},test,1,system:masters\n")
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    issued.private_key_pem.write_to_path(key)
    issued.cert_chain_pems[0].write_to_path(certificate)
    port = free_port()
    address, store = f"https://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}"
    etcd = [
        require("etcd"),
        f"--data-dir={folder / 'etcd'}",
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
        f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
    ]
    server = [
        require("kube-apiserver"),
        f"--etcd-servers={store}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        "--endpoint-reconciler-type=none",
        f"--tls-cert-file={certificate}",
        f"--tls-private-key-file={key}",
        f"--token-auth-file={folder / 'tokens.csv'}",
        "--authorization-mode=RBAC",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        f"--service-account-issuer={address}",
        "--service-cluster-ip-range=10.0.0.0/24",
    ]
    client = [
        require("kubectl"),
        f"--kubeconfig={os.devnull}",
        f"--cache-dir={folder / 'kubectl'}",
        f"--server={address}",
        f"--certificate-authority={folder / 'ca.pem'}",
        f"--token={token}",
    ]

    def kubectl(*arguments, objects=()):
        given = yaml.safe_dump_all(objects)
        return subprocess.run([*client, *arguments], input=given, capture_output=True, text=True)

    with ExitStack() as stack:
        stack.enter_context(running(etcd))
        process = stack.enter_context(running(server))
        wait_for(lambda: kubectl("get", "--raw=/readyz").returncode == 0, process)
        yield kubectl
