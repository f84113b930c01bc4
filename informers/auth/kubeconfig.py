"""Reads kubeconfig files with kubernetes_asyncio, and prints the Endpoint as JSON.

It runs as `python -m informers.auth.kubeconfig CONTEXT FILE...`, where an empty CONTEXT is the current one.

The library resolves the server, the TLS material and static credentials. Where it differs from
kubectl, this module does the work: merging files, token files, exec plugins, impersonation and plain HTTP.
"""

from __future__ import annotations

import asyncio
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

import msgspec
import yaml
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config.config_exception import ConfigException
from kubernetes_asyncio.config.kube_config import ConfigNode, KubeConfigLoader

from api.machinery.model import Json, Model, replace
from informers.auth.endpoint import Endpoint, ExecPlugin, Pem
from informers.client.errors import ConfigError

_EXEC_EXTENSION = "client.authentication.k8s.io/exec"
# With any of these, client-go does not run the exec plugin.
_OVERRIDE_EXEC = {"token", "tokenFile", "username", "client-certificate", "client-certificate-data"}


class _Entry(Model):
    name: str
    cluster: Json | None = None
    user: Json | None = None
    context: Json | None = None


class _File(Model):
    current_context: str | None = msgspec.field(default=None, name="current-context")
    clusters: tuple[_Entry, ...] | None = None
    users: tuple[_Entry, ...] | None = None
    contexts: tuple[_Entry, ...] | None = None


class _Context(Model):
    cluster: str
    user: str = ""
    namespace: str = "default"


class _Cluster(Model):
    server: str = ""
    insecure: bool = msgspec.field(default=False, name="insecure-skip-tls-verify")


class _User(Model):
    token_file: str = ""
    exec: ExecPlugin | None = None
    name: str = msgspec.field(default="", name="as")
    uid: str = msgspec.field(default="", name="as-uid")
    groups: tuple[str, ...] = msgspec.field(default=(), name="as-groups")
    extra: dict[str, tuple[str, ...]] = msgspec.field(default={}, name="as-user-extra")

    def impersonation(self) -> Iterator[tuple[str, str]]:
        if (self.uid or self.groups or self.extra) and not self.name:
            raise ConfigError("as-uid, as-groups and as-user-extra need `as`")
        if self.name:
            yield "Impersonate-User", self.name
        if self.uid:
            yield "Impersonate-Uid", self.uid
        yield from (("Impersonate-Group", group) for group in self.groups)
        for key, values in self.extra.items():
            yield from ((f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values)


class _Merged:
    """Several files, in which the first to set a name or the current context wins."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._files = {path.absolute(): _parse(path) for path in paths}
        self.current_context = next(filter(None, (file.current_context for file in self._files.values())), "")

    def find(self, section: str, name: str) -> tuple[Json, Path]:
        """An entry without its unset fields, which the library would take for set, and the file that it is in."""
        known = []
        for path, file in self._files.items():
            for entry in getattr(file, f"{section}s") or ():
                if entry.name == name:
                    fields = (getattr(entry, section) or {}).items()
                    return {key: value for key, value in fields if value not in (None, "")}, path
                known.append(entry.name)
        raise ConfigError(f"there is no {section} named {name!r} (found: {', '.join(known) or 'none'})")


def _parse(path: Path) -> _File:
    """Parses a kubeconfig. Like kubectl, it reads only the first document of a file."""
    data = path.read_bytes()
    with suppress(json.JSONDecodeError, UnicodeDecodeError):  # JSON may be indented with tabs, which PyYAML refuses.
        return msgspec.convert(json.loads(data) or {}, _File)
    try:
        return msgspec.convert(next(yaml.safe_load_all(data), None) or {}, _File)
    except yaml.MarkedYAMLError as error:  # Its own text would quote the line, which may hold a token.
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        raise ConfigError(f"{path.name} is not valid YAML at line {line}: {error.problem}") from None


def read(paths: Sequence[Path], context_name: str) -> Endpoint:
    merged = _Merged(paths)
    if not (context_name := context_name or merged.current_context):
        raise ConfigError("it sets no current-context; pass --context")
    context = msgspec.convert(merged.find("context", context_name)[0], _Context)
    cluster, cluster_file = merged.find("cluster", context.cluster)
    user, user_file = merged.find("user", context.user) if context.user else ({}, cluster_file)
    checked = msgspec.convert(cluster, _Cluster)  # The library would take the text "false" for true.
    if not (server := checked.server.strip()):
        raise ConfigError(f"cluster {context.cluster!r} has no server")
    # The library reads the TLS settings only if the address begins with the scheme, in lower case.
    scheme, address = server.split("://", 1) if "://" in server else ("https", server)
    cluster["server"] = f"{scheme.lower()}://{address}"
    if scheme.lower() == "http":  # No credential is sent in clear. Impersonation works through `kubectl proxy`.
        user = {key: value for key, value in user.items() if key.partition("-")[0] == "as"}
    elif checked.insecure and cluster.keys() & {"certificate-authority", "certificate-authority-data"}:
        raise ConfigError(f"cluster {context.cluster!r} has both a certificate-authority and insecure-skip-tls-verify")
    if "auth-provider" in user:
        raise ConfigError("auth-provider is not supported; use an exec plugin, such as kubelogin, in its place")
    ours = msgspec.convert(user, _User)
    theirs = {key: value for key, value in user.items() if key not in ("exec", "tokenFile")}
    plugin = None if user.keys() & _OVERRIDE_EXEC else ours.exec
    if plugin and os.sep in plugin.command:
        plugin = replace(plugin, command=str(user_file.parent / plugin.command))
    extensions = {entry.get("name"): entry.get("extension") for entry in cluster.get("extensions", ())}
    return replace(
        _resolve(ConfigNode("cluster", cluster, str(cluster_file)), ConfigNode("user", theirs, str(user_file))),
        namespace=context.namespace,
        token_file=ours.token_file and str(user_file.parent / ours.token_file),
        exec=plugin,
        exec_extension=extensions.get(_EXEC_EXTENSION),
        impersonation=tuple(ours.impersonation()),
    )


def _resolve(cluster: ConfigNode, user: ConfigNode) -> Endpoint:
    def only(node: ConfigNode) -> list[ConfigNode]:
        return [ConfigNode(node.name, {"name": "it", node.name: node.value}, node.path)]

    contexts = [{"name": "it", "context": {"cluster": "it", "user": "it"}}]
    config = {"current-context": "it", "contexts": contexts, "clusters": only(cluster), "users": only(user)}
    settings: Any = Configuration()
    settings.proxy = None
    with TemporaryDirectory() as scratch:
        asyncio.run(KubeConfigLoader(config, config_base_path=None, temp_file_path=scratch).load_and_set(settings))

        def pem(path: str | None) -> Pem:
            return Pem(data=Path(path).read_bytes()) if path and path.startswith(scratch) else Pem(path=path or "")

        return Endpoint(
            server=settings.host,
            certificate_authority=pem(settings.ssl_ca_cert),
            insecure=not settings.verify_ssl,
            tls_server_name=settings.tls_server_name or "",
            proxy=settings.proxy or "",
            client_certificate=pem(settings.cert_file),
            client_key=pem(settings.key_file),
            authorization=settings.api_key.get("BearerToken", "").strip(),
        )


def main(context: str, *files: str) -> None:
    try:
        encoded = msgspec.json.encode(read([Path(file) for file in files], context))
        msgspec.json.decode(encoded, type=Endpoint)  # The library passes values on without looking at their types.
    except (ConfigError, ConfigException, yaml.YAMLError, OSError, ValueError, TypeError, AttributeError) as error:
        sys.exit(f"kubeconfig {os.pathsep.join(files)}: {' '.join(str(error).split())}")
    sys.stdout.buffer.write(encoded)


if __name__ == "__main__":
    main(*sys.argv[1:])
