"""`kubesched ui` as a process, confined to a throwaway control plane."""

import re

from tests.support.admin import eventually
from tests.support.builders import manifest
from tests.support.controlplane import KUBESCHED
from tests.support.endpoints import Endpoints, token_of
from tests.support.examples import confined

RBAC = "rbac.authorization.k8s.io/v1"


class Ui(Endpoints):
    def __init__(self, plane, *flags, browser=None):
        """`browser` is a command. Without one, none is opened."""
        super().__init__("http")
        environment, opening = ([f"BROWSER={browser}"], []) if browser else ([], ["--no-browser"])
        command = *confined(plane), *environment, *KUBESCHED, "ui", f"--port={self.port}", *opening, *flags
        self.process = plane.start("ui", *command)

    @property
    def output(self):
        return self.process.log.read_text()

    async def started(self):
        def printed():
            assert self.process.poll() is None, self.output
            return re.search(r"(?m)^http://\S+\?secret=(\S+)$", self.output)

        self.address, self.secret = (await eventually(printed)).group(0, 1)
        return self

    async def ask(self, ending):
        reply = await self.get(f"/debug/page{ending}", self.secret)
        assert reply.status == 200, reply.text
        return reply.json()


async def reader(plane, admin, name, resources, verbs=("list", "watch")):
    """The kubeconfig of an account that may do just this."""
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name}
    subject = {"kind": "ServiceAccount", "name": name, "namespace": "default"}
    await admin.create(
        manifest("v1", "ServiceAccount", name, "default"),
        manifest(
            RBAC, "ClusterRole", name, rules=[{"apiGroups": ["*"], "resources": resources, "verbs": verbs}]
        ),
        manifest(RBAC, "ClusterRoleBinding", name, roleRef=role, subjects=[subject]),
    )
    return plane.write_kubeconfig(name, {"token": await token_of(admin, name)})
