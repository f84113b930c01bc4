"""docs/installing.md from an empty cluster to a joined one, with the page's commands. The test plays the klusterlet."""

import base64
import re

import yaml
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from charts.generator.files import CHART, ROOT
from controllers.managedcluster.demo.agents import report_health
from manager.sandbox import wait_for
from tests.chart.helm import folder_of_helm, run_as_deployed
from tests.controllers.managedcluster.hub import KEY, refusal, renew, signing_request
from tests.support.objects import cluster
from tests.support.shell import Shell

PAGE = (ROOT / "docs/installing.md").read_text()
INSTALL = re.search(r"^helm install watchbill .*?(?=```)", PAGE, re.M | re.S)[0]
SECTION = PAGE.partition("\n## Starting a new hub\n")[2].partition("\n## ")[0]
IDENTITY, KUBECONFIG, _KLUSTERLET, LET_IN = re.findall(r"```sh\n(.*?)```", SECTION, re.S)


def test_a_cluster_joins_a_new_hub(sandbox, tmp_path):
    (tmp_path / "charts").symlink_to(CHART.parent)
    shell = Shell(sandbox, tmp_path, folder_of_helm())
    shell.run(INSTALL)
    sandbox.start_controller_manager("csrsigning")
    with run_as_deployed(sandbox, "watchbill-system") as manager:
        shell.run(IDENTITY + KUBECONFIG)
        whoami = "kubectl --kubeconfig bootstrap.kubeconfig auth whoami --output jsonpath={..username}"
        assert shell.run(whoami) == "system:serviceaccount:watchbill-system:bootstrap"
        [user] = yaml.safe_load((tmp_path / "bootstrap.kubeconfig").read_text())["users"]
        assert list(user["user"]) == ["token"]  # The administrator's own credentials must not leave the hub.

        bootstrap = sandbox.client(user["user"]["token"])
        wait_for(lambda: not refusal(bootstrap.create, cluster("east", hubAcceptsClient=False)), "the registration")
        request = bootstrap.create(signing_request("east"))
        manager.wait_until_ready()
        let_in, wait, rest = LET_IN.partition("kubectl wait")
        shell.run(let_in)

        issued = wait_for(lambda: bootstrap.refresh(request)["status"]["certificate"], "the certificate")
        key = KEY.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        (tmp_path / "agent.pem").write_bytes(base64.b64decode(issued) + key)
        agent = sandbox.client(certificate=tmp_path / "agent.pem")
        wait_for(lambda: not refusal(renew, agent, cluster("east")), "the agent's first heartbeat")
        report_health(agent, "east", available=True)
        assert "condition met" in shell.run(wait + rest)
        assert [line for line in manager.logs() if "forbidden" in str(line)] == []
