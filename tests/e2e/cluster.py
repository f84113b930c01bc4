"""A control plane on the host, and two guests that are its Nodes."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from prometheus_client.parser import text_string_to_metric_families

from charts.generator.files import CHART
from informers import ConfigError
from manager.sandbox import Sandbox, wait_for
from manager.sandbox.processes import free_port
from tests.chart.helm import helm
from tests.e2e.build import IMAGE, STAND_IN
from tests.e2e.machine import CommandFailed, Machine
from tests.support.clusters import prove_work

WATCHDOG_SECONDS, SOFTDOG_SECONDS = 21, 17
"""Neither is a default, so only the device can have told the agent. Both come before its software reboot."""

_PATIENCE = 420
_API_SERVICE = "10.96.0.1"
_DISK_BYTES = 400 << 20  # XFS refuses less than 300 MiB.


def eventually(condition, what, *, timeout=_PATIENCE, interval=0.5):
    """Under emulation, a Pod takes the better part of a minute to start."""
    return wait_for(condition, what, timeout=timeout, interval=interval)


def is_ready(obj):
    conditions = obj["status"].get("conditions", ())
    ready = any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
    return ready and "deletionTimestamp" not in obj["metadata"]


class Cluster(Sandbox):
    """Managers run on `alpha` while the tests reset `beta`, which has three spare disks."""

    _serving_names = (*Sandbox._serving_names, _API_SERVICE)
    _admission_off = ()

    def start_nodes(self, boot):
        self.start_controller_manager("*")
        self.start_scheduler()
        ports = free_port(), free_port()
        self.alpha = Node(self, "alpha", number=1, boot=boot, cable=ports, disks=0)
        self.beta = Node(self, "beta", number=2, boot=boot, cable=ports[::-1], disks=3)
        self.nodes = {node.name: node for node in (self.alpha, self.beta)}
        with ThreadPoolExecutor() as threads:
            list(threads.map(Node.boot, self.nodes.values()))

    def release(self, **values):
        """Installs or upgrades the chart, and returns the managers' Pods once they are Ready."""
        repository, tag = IMAGE.split(":")
        # Emulation is some 25 times slower, and a manager's start alone can use up the default deadline.
        patience = {"leaseDuration": "40s", "renewDeadline": "30s"}
        values = {"image": {"repository": repository, "tag": tag}, "leaderElection": patience, **values}
        where = ("watchbill", CHART, f"--namespace={self.namespace}")
        helm("upgrade", "--install", "--reuse-values", *where, values=values, kubeconfig=self.kubeconfig())
        return self.managers()

    def managers(self):
        def settled():
            deployment = self.admin.get("Deployment", "watchbill", self.namespace)
            status, wanted = deployment["status"], deployment["spec"]["replicas"]
            assert status["observedGeneration"] == deployment["metadata"]["generation"]
            assert status["updatedReplicas"] == wanted
            pods = self.pods("app.kubernetes.io/name=watchbill")
            return len(pods) == wanted and all(map(is_ready, pods)) and pods

        return eventually(settled, "the managers to be Ready")

    def prove_work(self):
        prove_work(self, timeout=_PATIENCE, interval=0.5)

    def pods(self, labels, node=None):
        fields = f"spec.nodeName={node.name}" if node else ""
        return self.admin.list("Pod", self.namespace, labels=labels, fields=fields)

    def node_of(self, pod):
        return self.nodes[pod["spec"]["nodeName"]]

    def report(self):
        """For a failed test."""
        parts = []
        with suppress(ConfigError):  # One test stops the API server.
            parts += [self.kubectl("get", kinds, "--all-namespaces")[-8000:] for kinds in ("nodes,pods", "events")]
        for node in self.nodes.values():
            parts.append(f"{node.name}'s console:\n{node.console()[-2000:]}")
            with suppress(OSError, CommandFailed):
                parts.append(
                    node.run("tail -n 15 /var/log/kubelet.log /var/log/pods/*/*/*.log | cut -c -400", timeout=30)
                )
        return "\n\n".join(parts)


class Node(Machine):
    """Its first card reaches the API server and nothing else. The second is a cable to the other guest."""

    def __init__(self, cluster, name, *, number, boot, cable, disks):
        self.name, self._cluster, self._equipment = name, cluster, None
        paths = [cluster.folder / f"{name}-disk-{each}" for each in range(disks)]
        for path in paths:
            with path.open("wb") as disk:
                disk.truncate(_DISK_BYTES)
        to_api = f"tcp:{_API_SERVICE}:443-cmd:socat -lf/dev/null STDIO TCP:127.0.0.1:{cluster.port}"
        options = (
            *("-netdev", f"user,id=api,restrict=on,ipv6=off,net=10.96.0.0/24,guestfwd={to_api}"),
            *("-device", "virtio-net-pci,netdev=api,romfile="),
            *("-netdev", f"socket,id=cable,localaddr=127.0.0.1:{cable[0]},udp=127.0.0.1:{cable[1]}"),
            *("-device", f"virtio-net-pci,netdev=cable,romfile=,mac=52:54:00:00:00:0{number}"),
        )
        user = {"token": cluster.token, "as": f"system:node:{name}", "as-groups": ["system:nodes"]}
        kubeconfig = cluster.kubeconfig(user=user).read_text().replace(f"127.0.0.1:{cluster.port}", _API_SERVICE)
        files = {
            "variables": f"NAME={name} NUMBER={number} OTHER={3 - number}",
            "kubeconfig": kubeconfig.replace(str(cluster.certificate_authority), "ca.crt"),
            "ca.crt": cluster.certificate_authority.read_text(),
        }
        super().__init__(cluster.folder / name, cluster.spawn, boot=boot, files=files, disks=paths, options=options)

    def boot(self, *, watchdog=True, softdog=True):
        """Sees that it runs with this device and module, by a power cycle if need be, and that it is Ready."""
        if self._equipment != (watchdog, softdog):
            if self._equipment:
                self.power_off()
            self._equipment = watchdog, softdog
            kernel = f"i6300esb.heartbeat={WATCHDOG_SECONDS} softdog.soft_margin={SOFTDOG_SECONDS}"
            device = ("-device", "i6300esb") if watchdog else ()
            self.power_on(*device, kernel=kernel if softdog else f"{kernel} module_blacklist=softdog")
        self.wait_until_ready()

    def wait_until_ready(self):
        """Until the kubelet of this very boot says so."""
        self.wait_for_shell()
        boot_id = self.boot_id()

        def ready():
            node = self.node()
            return node["status"]["nodeInfo"]["bootID"] == boot_id and is_ready(node)

        eventually(ready, f"{self.name} to be Ready")

    def node(self):
        return self._cluster.admin.get("Node", self.name)

    def boot_id(self):
        return self.run("cat /proc/sys/kernel/random/boot_id")

    def connect(self, up):
        """Plugs in or pulls out both cables."""
        for link in ("api", "cable"):
            self.monitor("set_link", name=link, up=up)

    def logs(self, pod, text=""):
        """The lines that hold `text`, of all its runs. `kubectl logs` would make the API server dial the guest."""
        files = "/var/log/pods/{namespace}_{name}_{uid}/*/*.log".format(**pod["metadata"])
        found = self.run(f"grep -haF -- {shlex.quote(text)} {files} || [ $? = 1 ]")
        return [line.split(" ", 3)[3] for line in found.splitlines()]  # After the time, the stream and a tag.

    def samples(self, pod):
        text = self.run(f"busybox wget -qO- http://{pod['status']['podIP']}:8080/metrics | grep -v -e _bucket -e '^#'")
        return [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def workload(self, name):
        """A running Pod on this node."""
        container = {"name": "main", "image": STAND_IN}
        spec = {"nodeName": self.name, "containers": [container], "automountServiceAccountToken": False}
        admin = self._cluster.admin
        pod = admin.create({"kind": "Pod", "metadata": {"name": name, "namespace": "default"}, "spec": spec})
        eventually(lambda: is_ready(admin.refresh(pod)), f"the Pod {name} to run")
        return pod
