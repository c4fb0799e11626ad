"""Choosing the cluster and the user, once."""

import logging
import os
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from msgspec.structs import replace

from kubesched.cluster.kubeconfig._files import Kubeconfig
from kubesched.cluster.kubeconfig._schema import ClusterEntry, ContextEntry, UserEntry
from kubesched.config._errors import InputError, suggestion

logger = logging.getLogger(__name__)
_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class Context:
    source: str
    """Where it comes from, for messages."""
    cluster: ClusterEntry
    user: UserEntry = field(default=UserEntry(), repr=False)
    namespace: str = ""
    name: str = ""
    entry: ContextEntry = field(default_factory=ContextEntry)
    files: tuple[Path, ...] = ()
    user_file: Path | None = None
    master: str = ""
    """Replaces the cluster's `server`."""

    @property
    def server(self) -> str:
        return self.master or self.cluster.server

    def reread_user(self) -> UserEntry:
        """The user's entry as the files have it now, so that a secret written into them can be rotated.

        Raises InputError if it may now be meant for another cluster, or to act as someone else.
        """
        if not (self.user_file and self.user_file.is_file()):  # A pipe can be read only once.
            return self.user
        config = Kubeconfig([file for file in self.files if file.is_file()])
        entry, user = config.context(self.name), config.user(self.entry.user)
        if (
            (entry.cluster, entry.user) != (self.entry.cluster, self.entry.user)
            or config.file_of("user", entry.user) != self.user_file
            # Tools such as minikube keep a timestamp among the extensions.
            or replace(config.cluster(entry.cluster), extensions=()) != replace(self.cluster, extensions=())
            or impersonation(user) != impersonation(self.user)
        ):
            raise InputError(f"the context {self.name!r} has changed, which takes effect only on a restart")
        return user


def choose_context(
    path: str = "", *, context: str | None = None, master: str = "", home_first: bool = False
) -> Context:
    """From `path`, else $KUBECONFIG, else the pod's service account, else ~/.kube/config.

    With `home_first` the last two change places, as for kubectl. Raises InputError.
    """
    if master and not path:
        return Context("--master", ClusterEntry(server=master))
    named, in_pod = path or os.environ.get("KUBECONFIG", ""), _service_account()
    if in_pod and not (named or context or home_first):
        return in_pod
    source = named or "~/.kube/config"
    names = [path] if path and os.path.exists(path) else source.split(os.pathsep)  # noqa: PTH110 (never raises)
    files = tuple(Path(os.path.expanduser(name)).absolute() for name in names if name)  # noqa: PTH111 (likewise)
    config = Kubeconfig(files)
    if not any(file.exists() for file in files) and (path or not in_pod):
        tokenless = "KUBERNETES_SERVICE_HOST" in os.environ
        also = ", and the pod has no service account token" if tokenless else ", and no other was named"
        raise InputError(f"{source}: no such kubeconfig file{'' if path else also}")

    name, known = context or config.current_context, config.names("context")
    unusable = f"{source}: not a usable kubeconfig"
    if name and name not in known:
        raise InputError(f"{unusable}: it has no context {name!r}{suggestion(name, known)}")
    entry = config.context(name)
    cluster = config.cluster(entry.cluster)
    if not (cluster.server or master):
        if name:
            raise InputError(f"{unusable}: the context {name!r} names no cluster that has a server")
        if not in_pod:
            raise InputError(f"{unusable}: current-context is not set")
        if named:
            logger.warning("%s sets no current-context, so the pod's service account is used", source)
        return in_pod
    user_file = config.file_of("user", entry.user)
    if entry.user and not user_file:
        logger.warning("%s has no user %r, so requests are anonymous", source, entry.user)
    namespace = entry.namespace or (in_pod.namespace if in_pod else "")
    return Context(source, cluster, config.user(entry.user), namespace, name, entry, files, user_file, master)


def impersonation(user: UserEntry) -> list[tuple[str, str]]:
    """The headers for `as` and the other impersonation fields."""
    headers = [("Impersonate-Uid", user.as_uid)] if user.as_uid else []
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if user.as_user:
        headers.append(("Impersonate-User", user.as_user))
    elif headers:
        raise InputError("as-uid, as-groups and as-user-extra need `as`, the user to impersonate")
    if not all(value.isprintable() for _, value in headers):
        raise InputError("a name to impersonate has a control character in it")
    return headers


def _service_account() -> Context | None:
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    token, authority, namespace = (_SERVICE_ACCOUNT / name for name in ("token", "ca.crt", "namespace"))
    if not (host and port and token.is_file()):
        return None
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return Context(
        "the pod's service account",
        ClusterEntry(server=server, certificate_authority=str(authority) if authority.exists() else ""),
        UserEntry(token_file=str(token)),
        os.environ.get("POD_NAMESPACE") or (namespace.read_text().strip() if namespace.is_file() else ""),
    )
