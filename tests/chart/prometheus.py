"""Runs the real Prometheus."""

import http.client
import json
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

    def get(self, path):
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=30)) as connection:
            try:
                connection.request("GET", path)
            except ConnectionRefusedError as error:
                raise AssertionError(error) from None
            response = connection.getresponse()
            text = response.read().decode()
        assert response.status < 300, text
        return text

    def api(self, endpoint, **parameters):
        return json.loads(self.get(f"/api/v1/{endpoint}?{urlencode(parameters)}"))["data"]

    def query(self, expression):
        return self.api("query", query=expression)["result"]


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
    ]
    with closing(ProcessGroup(folder)) as group:
        process, server = group.spawn("prometheus", argv, {}), Prometheus(port)
        wait_for(lambda: not process.running or server.get("/-/ready"), "Prometheus")
        assert process.running, process.output()
        yield server
