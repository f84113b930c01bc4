"""Every version of every object, in the one order in which they were stored.

It watches the sandbox's etcd. Watches on the API server have no order between kinds, and lose what happens while
that server restarts.
"""

import http.client
import json
import threading
import time
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlsplit

from manager.sandbox import wait_for

_HOUSEKEEPING = {"leases", "events", "masterleases"}


@dataclass(frozen=True)
class Change:
    at: float
    """When we heard of it."""
    resource: str
    path: str
    """`NAMESPACE/NAME` or `NAME`."""
    stored: bytes
    """JSON for a custom resource, protobuf for a built-in one, and empty for a deletion."""

    @property
    def name(self):
        return self.path.rpartition("/")[2]

    @cached_property
    def object(self):
        return json.loads(self.stored) if self.stored else None


class History:
    """It ends with the sandbox."""

    def __init__(self, sandbox):
        self.changes = []
        self._kube = sandbox.admin
        flags = dict(flag.partition("=")[::2] for flag in sandbox.etcd.argv)
        connection = http.client.HTTPConnection(urlsplit(flags["--listen-client-urls"]).netloc)
        keys = {"key": b64encode(b"/registry/").decode(), "range_end": b64encode(b"/registry0").decode()}
        connection.request("POST", "/v3/watch", json.dumps({"create_request": keys}))
        stream = connection.getresponse()
        assert json.loads(stream.readline())["result"]["created"]
        threading.Thread(target=self._follow, args=(stream,), daemon=True).start()

    @property
    def still_for(self):
        """Seconds since the last change."""
        return time.time() - self.changes[-1].at

    def up_to_now(self):
        """Proves by a write that the watch has lasted and has caught up."""
        name = f"mark-{len(self.changes)}"
        self._kube.create({"kind": "ConfigMap", "metadata": {"namespace": "default", "name": name}})
        wait_for(lambda: any(change.name == name for change in reversed(self.changes)), "the history to catch up")
        return list(self.changes)

    def _follow(self, stream):
        with stream, suppress(OSError, http.client.HTTPException, json.JSONDecodeError):
            for line in stream:
                for event in json.loads(line).get("result", {}).get("events", ()):
                    self._note(event["kv"])

    def _note(self, entry):
        resource, _, path = b64decode(entry["key"]).decode().removeprefix("/registry/").partition("/")
        if "." in resource:  # It was a group.
            resource, _, path = path.partition("/")
        if resource not in _HOUSEKEEPING:
            self.changes.append(Change(time.time(), resource, path, b64decode(entry.get("value", ""))))
