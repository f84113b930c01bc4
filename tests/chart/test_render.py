from contextlib import suppress

import pytest
from click.testing import CliRunner

from api import parse_duration
from charts.generator.files import CHART, generated_files
from charts.generator.values import controller_values
from controllers.remediation.names import AGENT_LABELS
from informers import ConfigError
from manager.cli.flags import leases
from manager.cli.run import run
from manager.options import Options
from manager.plugin.declarations import declared
from manager.plugin.manifests import definitions, rbac_manifests
from manager.plugin.plugin import load
from manager.plugin.settings import declared_settings, read_settings
from tests.chart.helm import CONTROLLERS, HelmError, command, helm, of_kind, only, render

ALL_ON = {
    "serviceMonitor": {"enabled": True},
    "prometheusRule": {"enabled": True},
    "dashboard": {"enabled": True},
    "networkPolicy": {"enabled": True},
}
GATES_FLIPPED = {"DefaultClusterSet": False, "ResourceCleanup": False, "ManagedClusterAutoApproval": True}
WORK_GATES_ON = {"CleanUpCompletedManifestWork": True, "NilExecutorValidating": True}
IMAGES = "provisioner csiProvisioner nodeDriverReg livenessProbe csiSigStorageProvisioner csiSnapshot operator"
EVERY_SETTING = only(
    "placement",
    workreplicaset={"featureGates": WORK_GATES_ON, "maxRemoval": "20%"},
    deviceplugin={"namespace": "plugins", "secret": "pull", "devices": ["gpu", "sgx"]},
    hostpath={
        **{f"{name}Image": name for name in IMAGES.split()},
        "namespace": "storage",
        "version": "v9.0.0",
        "verbosity": 0,
        "installerPartOfLabel": "true",
        "installerVersionLabel": "4.20",
        "monitoringNamespace": "watchers",
        "runbookUrlTemplate": "https://example.test/%s",
        "tlsMinVersionOverride": "VersionTLS12",
        "kubeletRootDir": "/var/lib/k0s/kubelet",
    },
    managedcluster={
        "featureGates": {"ManagedClusterAutoApproval": True, "ClusterProfile": True},
        "autoApprovedCsrUsers": ["ann", "system:serviceaccount:a:b"],
        "gcResourceList": ["v1/configmaps", "/v1/services", "apps/v1/deployments"],
        "labels": {"team": "fleet", "example.test/empty": ""},
        "massSilenceShare": "70%",
        "massSilenceHold": "10m",
    },
    hubcertificates={"namespace": "hub", "lifetime": "1000h"},
    remediation={"namespace": "123", "agentImage": "agent:1"},
)


def configured(objects):
    """The plug-ins and options that `watchbill run` would take from the Deployment."""
    args, env = command(objects)
    seen = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "callback", lambda **parameters: seen.update(parameters))
        result = CliRunner().invoke(run, args[1:])
    assert result.exit_code == 0, result.output
    return seen["controllers"].plugins, Options(
        namespace=seen["namespace"],
        leases=leases(seen["leader_election_id"], seen["namespace"]),
        metrics_secure=seen["metrics_secure"],
        flags=seen["controllers"].flags,
        environ=env,
    )


def granted(objects):
    """Each single thing that a binding lets a subject do."""
    roles = {(obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"]): obj for obj in objects}
    assert len(roles) == len(objects), "two objects have one name"
    return {
        (subject["namespace"], subject["name"], where, group, resource, name, verb)
        for binding in of_kind(objects, "RoleBinding") + of_kind(objects, "ClusterRoleBinding")
        for where in [binding["metadata"].get("namespace")]
        for subject in binding["subjects"]
        for rule in roles[binding["roleRef"]["kind"], where, binding["roleRef"]["name"]]["rules"] or ()
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for name in rule.get("resourceNames", [None])
        for verb in rule["verbs"]
    }


def test_the_chart_is_up_to_date():
    desired = generated_files()
    present = {str(path.relative_to(CHART)) for path in (CHART / "generated").rglob("*") if path.is_file()}
    stale = [
        name for name, text in desired.items() if not (CHART / name).exists() or (CHART / name).read_text() != text
    ]
    assert [*stale, *present.difference(desired)] == [], "run `make chart`"


def test_helm_lint_finds_nothing():
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=ALL_ON | EVERY_SETTING)


@pytest.mark.parametrize(
    "values",
    [
        *(pytest.param(only(name), id=name) for name in CONTROLLERS),
        pytest.param({}, id="defaults"),
        pytest.param(EVERY_SETTING, id="every setting"),
        pytest.param(only(managedcluster={"featureGates": GATES_FLIPPED}), id="gates flipped"),
        pytest.param(only(managedcluster={"gcResourceList": []}), id="nothing to sweep"),
        pytest.param(only(deviceplugin={"devices": ["qat"]}), id="one device"),
        pytest.param({"metrics": {"secure": True}}, id="secure metrics"),
        pytest.param({"leaderElection": {"extraLeases": ["a.b", "hub/a.b", "hub/c", "home/watchbill"]}}, id="leases"),
    ],
)
def test_the_chart_installs_exactly_what_its_own_command_line_declares(values):
    objects = render(values)
    plugins, options = configured(objects)
    assert granted(objects) == granted(rbac_manifests(plugins, options, "watchbill"))
    specs = {(obj["kind"], obj["metadata"]["name"]): obj["spec"] for obj in definitions(plugins, options.flags)}
    groups = ("apiextensions.k8s.io/v1", "admissionregistration.k8s.io/v1")
    assert {(o["kind"], o["metadata"]["name"]): o["spec"] for o in objects if o["apiVersion"] in groups} == specs


def test_every_setting_reaches_its_controller():
    """This also keeps EVERY_SETTING whole, so that a new setting that bears on the permissions is noticed above."""
    for name, settings in declared(*configured(render(EVERY_SETTING))).settings.items():
        defaults = type(settings)()
        unchanged = [f for f, _ in declared_settings(type(settings)) if getattr(settings, f) == getattr(defaults, f)]
        assert unchanged == [], name


def test_by_default_all_but_remediation_run_with_the_programs_own_defaults():
    settings = declared(*configured(render())).settings
    assert settings == {name: plugin.settings() for name, plugin in load("*,-remediation,-hubcertificates").items()}


def test_no_permission_is_a_wildcard_or_reads_secrets_everywhere():
    grants = granted(render(only(*CONTROLLERS) | {"metrics": {"secure": True}}))
    assert [grant for grant in grants if "*" in grant] == []
    assert {where for _, _, where, _, resource, _, _ in grants if resource == "secrets"} == {
        "home",
        "open-cluster-management-hub",
    }


def test_the_node_side_programs_get_the_managers_image_and_pull_secret():
    digest = "sha256:" + "1" * 64
    image = {"image": {"repository": "example.test:5000/wb", "tag": "7", "digest": digest}}
    objects = render(only("remediation") | image | {"imagePullSecrets": [{"name": "pull"}]})
    pod = of_kind(objects, "Deployment")[0]["spec"]["template"]["spec"]
    assert command(objects)[1]["WATCHBILL_IMAGE"] == pod["containers"][0]["image"] == f"example.test:5000/wb:7@{digest}"
    [agents] = [each for each in of_kind(objects, "ServiceAccount") if each["metadata"]["name"] != "watchbill"]
    assert agents["imagePullSecrets"] == pod["imagePullSecrets"] == [{"name": "pull"}]


def test_values_stay_text():
    text = "a: \"b\" 'c' #d\n---\nkind: Evil\n{{ fail 1 }} $(HOME) $$ <no value> \\ é🙂"
    values = only(remediation={"agentImage": text}, hostpath={"operatorImage": text})
    values |= {"podAnnotations": {"note": text}, "priorityClassName": text, "podLabels": {"n": "1e3"}}
    objects = render(values | ALL_ON, release="1", namespace="true")
    args, env = command(objects)
    assert f"--remediation-agent-image={text}" in args
    assert env["OPERATOR_IMAGE"] == text
    pod = of_kind(objects, "Deployment")[0]["spec"]["template"]
    assert all("$$(HOME)" in arg for arg in pod["spec"]["containers"][0]["args"] if "HOME" in arg)
    assert pod["metadata"]["annotations"]["note"] == pod["spec"]["priorityClassName"] == text
    assert {"n": "1e3", "app.kubernetes.io/instance": "1"}.items() <= pod["metadata"]["labels"].items()
    assert {obj["metadata"].get("namespace") for obj in objects} == {None, "true", "kube-node-lease"}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"replica": 3}, "replica"),
        ({"controllers": {"hostpth": {"enabled": True}}}, "hostpth"),
        ({"controllers": {"remediation": {"enabled": "false"}}}, "enabled"),
        (only(deviceplugin={"devices": ["gpus"]}), "devices"),
        (only(managedcluster={"featureGates": {"ResourceCleanUp": False}}), "ResourceCleanUp"),
        (only(managedcluster={"gcResourceList": ["apps/v1/*"]}), "gcResourceList"),
        (only(managedcluster={"autoApprovedCsrUsers": ["ann,bob"]}), "autoApprovedCsrUsers"),
        (only(hostpath={"namespace": 'a"b'}), "namespace"),
        (only(hostpath={"kubeletRootDir": "kubelet"}), "kubeletRootDir"),
        (only(hostpath={"runbookUrlTemplate": "https://example.test/%s/%s"}), "runbookUrlTemplate"),
        (only(managedcluster={"labels": {"team": "a b"}}), "labels"),
        (only(workreplicaset={"maxRemoval": "half"}), "maxRemoval"),
        (only(), "no controller is enabled"),
        ({"metrics": {"certificateSecret": "tls"}}, "needs metrics.secure"),
        ({"extraEnv": [{"name": "HOSTPATH_NAMESPACE", "value": "x"}]}, "controllers.hostpath.namespace"),
    ],
)
def test_a_mistake_in_the_values_is_refused_by_name(values, message):
    with pytest.raises(HelmError, match=message):
        render(values)


@pytest.mark.parametrize("lifetime", ["0s", "1s", "4999ms", "8760h1ms", "9999999h"])
def test_a_duration_out_of_range_is_refused_with_the_range(lifetime):
    with pytest.raises(
        HelmError, match=rf"controllers\.hubcertificates\.lifetime: {lifetime} is not between 5s and 8760h"
    ):
        render(only(hubcertificates={"lifetime": lifetime}))


def test_the_ends_of_a_range_are_taken_by_the_chart_and_the_manager():
    for lifetime, hold in (("5s", "0s"), ("8760h", "2557920h")):
        values = only(hubcertificates={"lifetime": lifetime}, managedcluster={"massSilenceHold": hold})
        settings = declared(*configured(render(values))).settings
        assert settings["hubcertificates"].lifetime == parse_duration(lifetime)
        assert settings["managedcluster"].mass_silence_hold == parse_duration(hold)


LONG_NAME = ".".join(["a" * 63] * 4)
AWKWARD = ["A b", "-a", "a" * 64, LONG_NAME, f"{LONG_NAME}/v1/a", "1ms", "-1s", "9999999h", "101%", "%s%s", "gpus"]


def refused_by_the_manager(plugin, value):
    """Awkward contents for a chart value, each of which the manager refuses."""
    for text in AWKWARD:
        if isinstance(value.default, dict):
            forms = [({text: "a"}, f"{text}=a"), ({f"{text}/a": "a"}, f"{text}/a=a"), ({"a": text}, f"a={text}")]
        else:
            forms = [(text if isinstance(value.default, str) else [text], text)]
        for content, written in forms:
            try:
                read_settings(plugin.settings, {value.flag: written}, {value.env: written} if value.env else {})
            except ConfigError:
                yield content


def test_the_chart_refuses_for_each_setting_what_the_manager_refuses():
    accepted, tried = [], 0
    for name, plugin in load(",".join(CONTROLLERS)).items():
        for key, value in controller_values(name, plugin).items():
            for content in refused_by_the_manager(plugin, value) if key != "featureGates" else ():
                tried += 1
                with suppress(HelmError):
                    render(only(**{name: {key: content}}))
                    accepted.append((name, key, content))
    assert (accepted, tried > 100) == ([], True)


def test_the_manager_is_scraped_by_default_whenever_our_own_alerts_need_it():
    served = "--api-versions=monitoring.coreos.com/v1/ServiceMonitor"
    assert len(of_kind(render(only("hostpath"), served), "ServiceMonitor")) == 1
    assert of_kind(render(only("hostpath")), "ServiceMonitor") == []
    assert of_kind(render(only("placement"), served), "ServiceMonitor") == []
    alerts = only("placement") | {"prometheusRule": {"enabled": True}}
    assert len(of_kind(render(alerts, served), "ServiceMonitor")) == 1
    assert len(of_kind(render(alerts), "ServiceMonitor")) == 1  # As from `helm template`, which asks no cluster.
    assert of_kind(render(alerts | {"serviceMonitor": {"enabled": False}}, served), "ServiceMonitor") == []
    assert of_kind(render({"serviceMonitor": {"enabled": False}}, served), "ServiceMonitor") == []
    assert of_kind(render(release="ops"), "Deployment")[0]["metadata"]["name"] == "watchbill-ops"


def test_an_affinity_of_the_users_is_kept():
    def affinity(**given):
        return of_kind(render({"affinity": given}), "Deployment")[0]["spec"]["template"]["spec"]["affinity"]

    assert affinity(nodeAffinity={"a": "b"}) == {"nodeAffinity": {"a": "b"}, **affinity()}
    assert affinity(podAntiAffinity={"a": "b"}) == {"podAntiAffinity": {"a": "b"}}


def test_the_alerts_cover_this_release_and_its_controllers_alone():
    [rule] = of_kind(render(only("remediation") | ALL_ON, release="ops"), "PrometheusRule")
    groups = rule["spec"]["groups"]
    assert [group["name"] for group in groups] == ["watchbill", "watchbill-remediation"]
    for expression in (each["expr"] for group in groups for each in group["rules"]):
        assert expression.count("{") == expression.count('{job="watchbill-ops", namespace="home"') > 0


def test_the_agents_network_policy_lets_them_reach_one_another():
    policies = of_kind(render(only(remediation={"namespace": "agents"}) | ALL_ON), "NetworkPolicy")
    [spec] = [each["spec"] for each in policies if each["metadata"]["namespace"] == "agents"]
    agents = {"podSelector": {"matchLabels": AGENT_LABELS}}
    assert spec == agents | {"policyTypes": ["Ingress", "Egress"], "ingress": [{"from": [agents]}], "egress": [{}]}


def test_the_drivers_network_policy_is_in_the_drivers_namespace():
    policies = of_kind(render(only(hostpath={"namespace": "storage"}) | ALL_ON), "NetworkPolicy")
    places = {each["metadata"]["name"]: each["metadata"]["namespace"] for each in policies}
    assert places == {"watchbill": "home", "hpp-allow-ingress-to-metrics": "storage"}
