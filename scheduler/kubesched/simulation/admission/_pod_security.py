"""The Pod Security Standards, as a namespace's `enforce` label applies them."""

import re
from collections.abc import Iterator, Mapping

from kubesched.objects import Manifest
from kubesched.simulation.admission._validation import containers_of

_ENFORCE = "pod-security.kubernetes.io/enforce"
_LATEST = 1000
_CAPABILITIES = frozenset({
    "AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE",
    "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
})  # fmt: skip
# Each with the minor version of the policy that first allowed it.
_SYSCTLS = {
    "kernel.shm_rmid_forced": 0, "net.ipv4.ip_local_port_range": 0, "net.ipv4.tcp_syncookies": 0,
    "net.ipv4.ping_group_range": 0, "net.ipv4.ip_unprivileged_port_start": 0,
    "net.ipv4.ip_local_reserved_ports": 27, "net.ipv4.tcp_keepalive_time": 29, "net.ipv4.tcp_fin_timeout": 29,
    "net.ipv4.tcp_keepalive_intvl": 29, "net.ipv4.tcp_keepalive_probes": 29,
    "net.ipv4.tcp_rmem": 32, "net.ipv4.tcp_wmem": 32,
}  # fmt: skip
_SELINUX_TYPES = {
    "": 0,
    "container_t": 0,
    "container_init_t": 0,
    "container_kvm_t": 0,
    "container_engine_t": 31,
}
_VOLUMES = frozenset({
    "name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image", "persistentVolumeClaim",
    "projected", "secret",
})  # fmt: skip
_CONFINED = ("RuntimeDefault", "Localhost")
_APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/"


def security_violations(pod: Manifest, namespace_labels: Mapping[str, str]) -> str:
    """The enforced level and what the pod does against it, or the empty string."""
    level = namespace_labels.get(_ENFORCE, "privileged")
    if level == "privileged":
        return ""
    version = re.fullmatch(r"v1\.(\d{1,3})", namespace_labels.get(f"{_ENFORCE}-version", ""))
    minor = int(version[1]) if version else _LATEST
    found = [*_baseline(pod, minor), *(() if level == "baseline" else _restricted(pod["spec"], minor))]
    return f"the Pod Security level {level} forbids {', '.join(dict.fromkeys(found))}" if found else ""


def _baseline(pod: Manifest, minor: int) -> Iterator[str]:
    spec = pod["spec"]
    containers = [each for _, each in containers_of(spec)]
    yield from (field for field in ("hostNetwork", "hostPID", "hostIPC") if spec.get(field))
    yield from ("hostPath volumes" for each in spec.get("volumes", ()) if "hostPath" in each)
    yield from ("hostPort" for each in containers for port in each.get("ports", ()) if port.get("hostPort"))
    for key, value in pod["metadata"].get("annotations", {}).items():
        if key.startswith(_APP_ARMOR) and not re.match("$|runtime/default$|localhost/", value):
            yield f"the AppArmor profile {value}"
    if minor >= 34 and any(map(_probes_another_host, containers)):
        yield "a host in probes and lifecycle hooks"
    for holder in (spec, *containers):
        yield from _baseline_context(holder.get("securityContext", {}), minor)


def _baseline_context(context: Manifest, minor: int) -> Iterator[str]:
    if context.get("privileged"):
        yield "privileged containers"
    if context.get("windowsOptions", {}).get("hostProcess"):
        yield "hostProcess"
    if context.get("procMount", "Default") != "Default":
        yield f"procMount {context['procMount']}"
    for name in context.get("capabilities", {}).get("add", ()):
        if name not in _CAPABILITIES:
            yield f"adding the capability {name}"
    for each in context.get("sysctls", ()):
        if _SYSCTLS.get(each["name"], _LATEST + 1) > minor:
            yield f"the sysctl {each['name']}"
    options = context.get("seLinuxOptions", {})
    if (
        options.get("user")
        or options.get("role")
        or _SELINUX_TYPES.get(options.get("type", ""), _LATEST + 1) > minor
    ):
        yield "these seLinuxOptions"
    for field in ("appArmorProfile", "seccompProfile") if minor >= 19 else ("appArmorProfile",):
        if field in context and context[field].get("type") not in _CONFINED:
            yield f"an unconfined {field}"


def _probes_another_host(container: Manifest) -> bool:
    probes = (container.get(f"{kind}Probe", {}) for kind in ("liveness", "readiness", "startup"))
    hooks = (container.get("lifecycle", {}).get(kind, {}) for kind in ("postStart", "preStop"))
    return any(
        each.get(way, {}).get("host") for each in (*probes, *hooks) for way in ("httpGet", "tcpSocket")
    )


def _restricted(spec: Manifest, minor: int) -> Iterator[str]:
    yield from (f"{key} volumes" for each in spec.get("volumes", ()) for key in each if key not in _VOLUMES)
    shared = spec.get("securityContext", {})
    linux = minor < 25 or spec.get("os", {}).get("name") != "windows"
    for _, container in containers_of(spec):
        own = container.get("securityContext", {})
        effective, capabilities = shared | own, own.get("capabilities", {})
        if not effective.get("runAsNonRoot") or shared.get("runAsNonRoot") is False:
            yield "containers without runAsNonRoot: true"
        if minor >= 23 and 0 in (own.get("runAsUser"), shared.get("runAsUser")):
            yield "runAsUser: 0"
        if linux and minor >= 8 and own.get("allowPrivilegeEscalation") is not False:
            yield "containers without allowPrivilegeEscalation: false"
        if linux and minor >= 19 and "seccompProfile" not in effective:
            yield "containers without a seccompProfile"
        if linux and minor >= 22:
            if "ALL" not in capabilities.get("drop", ()):
                yield "containers that do not drop ALL capabilities"
            added = capabilities.get("add", ())
            yield from (f"adding the capability {name}" for name in added if name != "NET_BIND_SERVICE")
