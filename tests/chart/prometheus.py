"""Runs the real Prometheus."""

import http.client
import json
import struct
from contextlib import closing, contextmanager
from urllib.parse import urlencode

import yaml

from charts.generator.files import CHART
from manager.sandbox import wait_for
from manager.sandbox.processes import ProcessGroup, free_port
from manager.sandbox.programs import from_conda_forge

RULES = CHART / "files/alerts.yaml"
ALERTS = {rule["alert"]: rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]}


class Prometheus:
    def __init__(self, port):
        self._port = port

    def request(self, method, path, body=None):
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=30)) as connection:
            try:
                connection.request(method, path, body)
            except ConnectionRefusedError as error:
                raise AssertionError(error) from None
            response = connection.getresponse()
            text = response.read().decode()
        assert response.status < 300, text
        return text

    def api(self, endpoint, **parameters):
        return json.loads(self.request("GET", f"/api/v1/{endpoint}?{urlencode(parameters)}"))["data"]

    def query(self, expression):
        return self.api("query", query=expression)["result"]

    def write(self, history):
        """Stores pairs of labels and (time, value) samples through remote write: protobuf in one Snappy literal."""
        message = b"".join(_field(1, _time_series(labels, samples)) for labels, samples in history)
        self.request(
            "POST", "/api/v1/write", _varint(len(message)) + struct.pack("<BI", 0xFC, len(message) - 1) + message
        )


def _time_series(labels, samples):
    pairs = (_field(1, _field(1, name.encode()) + _field(2, text.encode())) for name, text in sorted(labels.items()))
    points = (_field(2, struct.pack("<BdB", 0x09, value, 0x10) + _varint(time * 1000)) for time, value in samples)
    return b"".join((*pairs, *points))


def _field(number, payload):
    return _varint(number << 3 | 2) + _varint(len(payload)) + payload


def _varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


@contextmanager
def prometheus(folder, config):
    """It stores in `folder`, which goes when it ends."""
    (folder / "config.yaml").write_text(json.dumps(config))
    port = free_port()
    argv = [
        str(from_conda_forge(["prometheus"]) / "prometheus"),
        f"--config.file={folder / 'config.yaml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address=127.0.0.1:{port}",
        "--web.enable-remote-write-receiver",
    ]
    with closing(ProcessGroup(folder)) as group:
        process, server = group.spawn("prometheus", argv, {}), Prometheus(port)
        wait_for(lambda: not process.running or server.request("GET", "/-/ready"), "Prometheus")
        assert process.running, process.output()
        yield server
