"""Several kubeconfig files, merged: the first to give a name, or `current-context`, wins."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from msgspec.structs import replace

from kubesched.cluster.kubeconfig._schema import (
    ClusterEntry,
    ContextEntry,
    KubeconfigFile,
    UserEntry,
    convert,
    parse,
)
from kubesched.config._errors import InputError

T = TypeVar("T")


class Kubeconfig:
    """Files that do not exist are skipped. Every failure is an InputError that names the file."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.current_context = ""
        self._entries: dict[tuple[str, str], tuple[Path, dict[str, Any]]] = {}
        for file in files:
            try:
                document = convert(parse(file.read_bytes()), KubeconfigFile)
            except FileNotFoundError:
                continue
            except (OSError, ValueError) as error:
                raise InputError(f"{file}: not a usable kubeconfig: {error}") from None
            self.current_context = self.current_context or document.current_context
            for section in ("cluster", "user", "context"):
                for item in getattr(document, f"{section}s"):
                    self._entries.setdefault((section, item.name), (file, getattr(item, section)))

    def names(self, section: str) -> list[str]:
        return [name for each, name in self._entries if each == section]

    def file_of(self, section: str, name: str) -> Path | None:
        return self._entries.get((section, name), (None,))[0]

    def context(self, name: str) -> ContextEntry:
        return self._entry("context", name, ContextEntry)[1]

    def cluster(self, name: str) -> ClusterEntry:
        folder, cluster = self._entry("cluster", name, ClusterEntry)
        return replace(cluster, certificate_authority=_resolve(folder, cluster.certificate_authority))

    def user(self, name: str) -> UserEntry:
        folder, user = self._entry("user", name, UserEntry)
        if user.exec and os.sep in user.exec.command:  # A bare name is looked up in PATH.
            user = replace(user, exec=replace(user.exec, command=_resolve(folder, user.exec.command)))
        return replace(
            user,
            client_certificate=_resolve(folder, user.client_certificate),
            client_key=_resolve(folder, user.client_key),
            token_file=_resolve(folder, user.token_file),
        )

    def _entry(self, section: str, name: str, kind: type[T]) -> tuple[Path, T]:
        """The folder that its paths are relative to, and the entry, which is empty if there is none."""
        file, fields = self._entries.get((section, name), (Path(), {}))
        try:
            return file.parent, convert(fields, kind)
        except ValueError as error:
            raise InputError(f"{file}: not a usable kubeconfig: {section} {name!r}: {error}") from None


def _resolve(folder: Path, path: str) -> str:
    return path and os.path.normpath(folder / path)


def save_provider_config(file: Path, user: str, old_refresh_token: str, changes: Mapping[str, str]) -> None:
    """Update a user's `auth-provider`, if it still has that refresh token. Takes kubectl's lock file."""
    (lock := file.with_name(f"{file.name}.lock")).touch(exist_ok=False)
    try:
        document = parse(file.read_bytes())
        for item in document["users"]:
            config = item["user"]["auth-provider"]["config"] if item["name"] == user else {}
            if config.get("refresh-token") == old_refresh_token:
                config.update(changes)
                file.write_text(yaml.safe_dump(document, sort_keys=False))  # In place, to keep its owner.
    finally:
        lock.unlink()
