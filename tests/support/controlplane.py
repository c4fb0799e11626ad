"""A throwaway control plane on loopback: real etcd and a real kube-apiserver, without kubelets."""

import json
import secrets
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support import binaries
from tests.support.builders import configuration

KUBESCHED = (sys.executable, "-m", "kubesched")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class ControlPlane:
    """A context manager. Every process that it starts ends with it."""

    etcd_flags = ()

    def __init__(self, version=binaries.VERSION, *, flags=()):
        self.bin = binaries.kubernetes(version)
        self.folder = Path(tempfile.mkdtemp(prefix="kubesched-"))
        self.port, self._etcd = free_port(), f"http://127.0.0.1:{free_port()}"
        self.url = f"https://127.0.0.1:{self.port}"
        self.token = secrets.token_hex(16)
        self.certificate = self.folder / "apiserver.crt"
        self.kubeconfig = self.write_kubeconfig("admin", {"token": self.token})
        self._flags = flags
        self._processes = []

    def __enter__(self):
        try:
            self._start_etcd()
            self.start_apiserver()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        while self._processes:
            stop(self._processes.pop())
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self, name, *command):
        """Start a process, with its output in the file `process.log`."""
        log = self.folder / f"{name}-{len(self._processes)}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                map(str, command), stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        process.log = log
        self._processes.append(process)
        return process

    def start_scheduler(self, *flags, command=(*KUBESCHED, "run"), kubeconfig=None, **fields):
        """Run kubesched, or another command, with these configuration fields. Election is off unless set."""
        connection = {"kubeconfig": str(kubeconfig or self.kubeconfig), "qps": 2000, "burst": 2000}
        fields["clientConnection"] = connection | fields.get("clientConnection", {})
        path = self.folder / f"configuration-{len(self._processes)}.json"
        path.write_text(json.dumps(configuration(**{"leaderElection": {"leaderElect": False}, **fields})))
        return self.start("scheduler", *command, f"--config={path}", "--secure-port=0", *flags)

    def start_controllers(self, *controllers):
        """Run kube-controller-manager with only these controllers."""
        return self.start(
            "controllers", self.bin / "kube-controller-manager", f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(controllers)}", "--leader-elect=false", "--secure-port=0",
        )  # fmt: skip

    def write_kubeconfig(self, name, user, server=None):
        cluster = (
            {"server": server}
            if server
            else {"server": self.url, "certificate-authority": str(self.certificate)}
        )
        path = self.folder / f"{name}.kubeconfig"
        content = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
            "current-context": "test",
        }
        path.write_text(json.dumps(content))
        return path

    def ssl_context(self):
        context = ssl.create_default_context(cafile=self.certificate)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # The server's own certificate lacks some extensions.
        return context

    def start_apiserver(self):
        key, tokens = self.folder / "service-accounts.key", self.folder / "tokens.csv"
        if not key.exists():
            encoding = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
            key.write_bytes(
                rsa.generate_private_key(65537, 2048).private_bytes(*encoding, serialization.NoEncryption())
            )
            tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        flags = {
            "etcd-servers": self._etcd,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self.port,
            "cert-dir": self.folder,
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": "10.96.0.0/24",
            "authorization-mode": "RBAC",
            "token-auth-file": tokens,
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            # Each of these leaves work for a controller or a kubelet.
            "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
        }
        arguments = [f"--{flag}={value}" for flag, value in flags.items()]
        self.apiserver = self.start("apiserver", self.bin / "kube-apiserver", *arguments, *self._flags)
        deadline = time.monotonic() + 180
        while not (self._answers("/readyz") and self._answers("/api/v1/namespaces/default")):
            if self.apiserver.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"kube-apiserver did not start:\n{self.apiserver.log.read_text()[-2000:]}")
            time.sleep(0.2)

    def _start_etcd(self):
        peer = f"http://127.0.0.1:{free_port()}"
        self.start(
            "etcd", self.bin / "etcd", f"--data-dir={self.folder / 'etcd'}", "--unsafe-no-fsync",
            f"--listen-client-urls={self._etcd}", f"--advertise-client-urls={self._etcd}",
            f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}", *self.etcd_flags,
        )  # fmt: skip

    def _answers(self, path):
        request = urllib.request.Request(self.url + path, headers={"Authorization": f"Bearer {self.token}"})
        try:
            direct = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self.ssl_context())
            with urllib.request.build_opener(*direct).open(request, timeout=5):
                return True
        except OSError:
            return False


def stop(process):
    process.kill()
    process.wait()
