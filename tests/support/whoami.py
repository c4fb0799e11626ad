"""Asking a real API server who kubectl and kubesched are, given the same kubeconfig."""

import asyncio
import json
import os
import socket
from contextlib import contextmanager
from types import SimpleNamespace

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import rsa

from kubesched import ApiError
from kubesched.cluster._seam import Request
from kubesched.cluster.http._connect import connect
from kubesched.cluster.kubeconfig._context import choose_context
from kubesched.config._errors import InputError
from kubesched.objects import Namespace, Object
from tests.support.certificates import Identity
from tests.support.controlplane import ControlPlane
from tests.support.kubeconfigs import EXEC_V1, Plugin, document, isolate, jwt, write

REFUSED = None
ID_TOKEN = jwt(exp=4_000_000_000)
ALICE, BOB = {"token": "alice-token"}, {"token": "bob-token"}


class SelfSubjectReview(Object, frozen=True):
    api_version, kind, plural = "authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews"


@contextmanager
def many_users(folder):
    """An API server with users of every kind, and with a different certificate for each server name."""
    root = Identity(folder, "root")
    middle = Identity(folder, "middle", root, ca=True)
    servers = {
        name: Identity(folder, name, issuer, x509.DNSName(name) if named else None, key=key)
        for name, issuer, named, key in (
            ("api.localhost", root, True, None),
            ("below-middle", middle, True, None),
            ("common-name-only", root, False, None),
            ("small-key", root, True, rsa.generate_private_key(65537, 1024)),
        )
    }
    main = Identity(folder, "main", root)
    tokens = {"alice-token": "alice", "bob-token": "bob", ID_TOKEN: "olivia"}
    flags = [
        f"--client-ca-file={root.cert_file}",
        f"--tls-cert-file={main.cert_file}",
        f"--tls-private-key-file={main.key_file}",
        *(f"--tls-sni-cert-key={each.cert_file},{each.key_file}:{name}" for name, each in servers.items()),
        f"--token-auth-file={folder / 'tokens'}",
        "--authorization-mode=AlwaysAllow",
    ]
    plane = ControlPlane(flags=flags)
    plane.certificate = root.cert_file
    write(
        folder / "tokens",
        "".join(f"{each},{name},1\n" for each, name in {**tokens, plane.token: "a"}.items()),
    )
    with plane, socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield SimpleNamespace(
            plane=plane,
            root=root,
            middle=middle,
            main=main,
            carol=Identity(folder, "carol", root),
            cluster={"server": plane.url, "certificate-authority": root.cert_file},
            nowhere=f"https://127.0.0.1:{unused.getsockname()[1]}",
        )


class Lab:
    def __init__(self, site, folder, monkeypatch):
        vars(self).update(vars(site), folder=folder, setenv=monkeypatch.setenv)
        isolate(monkeypatch, folder)
        monkeypatch.setenv("KUBERNETES_MASTER", site.nowhere)  # Where kubectl goes when nothing is set.
        self.pair = {"client-certificate": site.carol.cert_file, "client-key": site.carol.key_file}

    def file(self, name, content):
        return write(self.folder / name, content)

    def config(self, user=ALICE, name="main", **cluster):
        fields = {key.replace("_", "-"): value for key, value in cluster.items()}
        return document(self.cluster | fields, user, name)

    def plugin(self, version=EXEC_V1, script="", **status):
        return Plugin(self.folder / "0/bin/login", version, script, **(status or ALICE))

    def use(self, *contents):
        """Each file has a folder of its own. None is a file that does not exist."""
        paths = [self.folder / f"{number}/config" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            if content is not None:
                write(path, content)
        self.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))

    async def kubectl(self, *arguments):
        process = await asyncio.create_subprocess_exec(
            self.plane.bin / "kubectl",
            *arguments,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
        output, _ = await process.communicate()
        return REFUSED if process.returncode else json.loads(output)

    async def ask_kubectl(self, *flags):
        reply = await self.kubectl("auth", "whoami", "--output=json", *flags)
        return reply and reply["status"]["userInfo"]

    async def ask_kubesched(self, path="", context=None):
        try:
            async with connect(choose_context(path, context=context, home_first=True)) as server:
                return await whoami(server)
        except (InputError, ApiError) as error:
            print("kubesched:", error)
            return REFUSED

    async def both(self):
        theirs = await self.ask_kubectl()
        assert await self.ask_kubesched() == theirs
        return theirs and theirs["username"]


async def whoami(server):
    await server.list(Namespace)  # Lists and writes travel on different connections.
    reply = await server.send(Request("create", SelfSubjectReview, body={}))
    return json.loads(reply)["status"]["userInfo"]
