"""`watchbill plan`, for a plug-in made here and for a real one."""

import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from api import Key, ObjectMeta, Resource, child_of, replace
from api.core import ConfigMap, Secret
from api.machinery.times import format_micro_time
from informers import Clock
from manager import Controller, Original, PlannedWrite, Plugin, Requeue
from manager.observability.secrets import HIDDEN
from manager.operator import WATCHBILL
from manager.options import Options
from manager.plan.blockers import missing_crds
from manager.plan.output import FieldChange, as_json, as_text, changed_fields
from manager.plan.planner import Planner, restarts
from manager.sandbox import wait_for
from manager.sandbox.relay import Reply
from tests.support.live import endpoint_of, new_namespace
from tests.support.objects import cluster, config_map
from tests.support.shell import Shell


def busy_plugin(ns, **fields):
    """Does to each ConfigMap what its name says."""

    class Busy:
        def __init__(self, setup):
            self.setup, self.pages = setup, setup.reconciles(ConfigMap, namespace=ns)

        async def reconcile(self, key):
            page, client = self.pages.get(key), self.setup.client
            if key.name == "change":
                await client.patch(page, replace(page, data={"text": "\x1b[2Jnew"}))
                self.setup.events.warning(page, "Careful", "it changes")
            elif key.name == "delete":
                if page:
                    await client.delete(page)
            elif key.name == "create":
                secret = await client.create(Secret(metadata=child_of(page, "made"), data={"key": b"hunter2"}))
                await client.merge_patch(secret, {"immutable": True})
            elif key.name == "fail":
                await client.create(Secret(metadata=ObjectMeta(name="Not_A_Name", namespace=ns)))
            return Requeue(after=timedelta(minutes=3)) if key.name == "wait" else None

    return Plugin(controllers=[Controller("busy", Busy)], **fields)


async def plan_for(sandbox, plugin, account=None):
    options = Options(namespace=sandbox.namespace, leases=[Key(sandbox.namespace, "watchbill")])
    return await Planner({"busy": plugin}, endpoint_of(sandbox), options, account, Clock()).run()


async def test_each_write_is_shown_field_by_field_and_none_happens(sandbox):
    ns = new_namespace(sandbox)
    names = ("change", "create", "delete", "fail", "wait")
    before = [sandbox.admin.create(config_map(name, ns, text="old")) for name in names]
    plan = await plan_for(sandbox, busy_plugin(ns))
    assert (sandbox.admin.list("ConfigMap", ns), sandbox.admin.list("Secret", ns)) == (before, [])
    text = "\n".join(as_text(plan))
    assert [(change["action"], change["name"]) for change in as_json(plan)["changes"]] == [
        ("change", "change"),
        ("delete", "delete"),
        ("create", "made"),
    ]
    assert '~ data.text: "old" -> "\\u001b[2Jnew"' in text
    assert "+ data.key: (hidden)" in text
    assert "aHVudGVyMg" not in text + json.dumps(as_json(plan))
    assert plan.warnings == ["ConfigMap change: Careful: it changes"]
    assert [f"{ns}/fail" in line and "Not_A_Name" in line for line in plan.errors] == [True]
    assert "+ immutable: true" in text
    assert [f"{ns}/wait, ends in 3m" in line for line in plan.unseen] == [True]


async def test_a_running_upstream_operator_its_webhooks_and_missing_permissions_each_come_with_a_command(sandbox):
    ns, kube = new_namespace(sandbox), sandbox.admin
    held = {"holderIdentity": "go_1", "leaseDurationSeconds": 600, "renewTime": format_micro_time(datetime.now(UTC))}
    kube.create({"kind": "Lease", "metadata": {"name": "old-lock", "namespace": ns}, "spec": held})
    hook = {"admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": {"url": "https://127.0.0.1:1"}}
    for name, hook_name in (("generated-x7", "vbusy.example.test"), ("someone-elses", "policy.example.test")):
        kube.create(
            {
                "kind": "ValidatingWebhookConfiguration",
                "metadata": {"name": name},
                "webhooks": [hook | {"name": hook_name}],
            }
        )
    plugin = busy_plugin(
        ns, original=Original(name="Old", lease="old-lock", stop="stop -n {namespace}", webhooks="^vbusy")
    )

    plan = await plan_for(sandbox, plugin, Key(ns, "powerless"))
    assert [blocker.command.partition(" --")[0] for blocker in plan.blockers] == [
        f"stop -n {ns}",
        "kubectl delete validatingwebhookconfiguration generated-x7",
        "watchbill rbac",
    ]
    assert f"get, list, patch, watch configmaps in {ns}" in plan.blockers[2].what

    path, headers = kube.path(kube.get("Lease", "old-lock", ns)), {"Content-Type": "application/merge-patch+json"}
    kube.request("PATCH", f"{path}?fieldManager=watchbill", {"spec": {"holderIdentity": "ours_1"}}, headers)
    assert len((await plan_for(sandbox, plugin)).blockers) == 1  # That holder is Watchbill, and this user may do all.


def test_the_exit_status_tells_changes_from_errors_and_the_audit_log_shows_only_dry_runs(sandbox):
    sandbox.admin.apply(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "planner", "namespace": "default"}}
    )
    subjects = [{"kind": "ServiceAccount", "name": "planner", "namespace": "default"}]
    role = {"kind": "ClusterRole", "name": "cluster-admin"}
    sandbox.admin.create(
        {"kind": "ClusterRoleBinding", "metadata": {"name": "planner"}, "roleRef": role, "subjects": subjects}
    )
    sandbox.install("managedcluster")
    sandbox.admin.create(cluster("new", hubAcceptsClient=True))
    flags = [
        "plan",
        "--controllers=managedcluster",
        f"--kubeconfig={sandbox.kubeconfig(sandbox.token_for('planner', 'default'))}",
    ]

    changes = sandbox.watchbill(*flags, "-o", "json")
    assert changes.returncode == 2, changes.stdout + changes.stderr
    assert "unreachable" in json.dumps(json.loads(changes.stdout)["changes"])
    writes = sandbox.writes("system:serviceaccount:default:planner", housekeeping=True)
    assert writes
    assert all("dryRun=All" in write["requestURI"] for write in writes)
    assert not {write["objectRef"]["resource"] for write in writes} & {"events"}

    with sandbox.start_manager("managedcluster"):
        wait_for(lambda: sandbox.watchbill(*flags).returncode == 0, "a plan with no changes")
    assert sandbox.watchbill(*flags, "--no-such-flag").returncode == 1
    forbidden = sandbox.watchbill(
        *flags, f"--kubeconfig={sandbox.kubeconfig(user={'token': sandbox.token, 'as': 'nobody'})}"
    )
    assert (forbidden.returncode, "this user may not" in forbidden.stdout) == (1, True)
    assert "No changes. In the way: 1. Errors: " in forbidden.stdout


def planned(sandbox, *flags, env=None):
    done = sandbox.watchbill("plan", "-o", "json", *flags, env=env)
    return json.loads(done.stdout)


def test_the_command_for_missing_crds_brings_all_that_are_needed_and_no_others(sandbox, tmp_path):
    sandbox.install("hostpath")
    flags = ["--controllers=hostpath,workreplicaset", f"--kubeconfig={sandbox.kubeconfig()}", "--context=sandbox"]
    [blocker] = planned(sandbox, *flags)["blockers"]
    assert f"--controllers=placement,workreplicaset | kubectl {flags[1]} {flags[2]} apply" in blocker["command"]
    Shell(sandbox, tmp_path).run(blocker["command"])
    wait_for(lambda: planned(sandbox, *flags)["blockers"] == [])


def test_a_missing_crd_that_no_controller_brings_is_in_the_way_too():
    [blocker] = missing_crds({"widgets.example.test"}, {}, WATCHBILL)
    assert blocker.command == "kubectl apply -f widgets.example.test.yaml"


def test_the_command_for_an_accounts_permissions_covers_its_leases_and_its_variables(sandbox, tmp_path):
    sandbox.install("hostpath")
    ns = new_namespace(sandbox)
    flags = ["--controllers=hostpath", "--service-account=new", "--leader-elect", f"--leader-election-id={ns}/theirs"]
    [blocker] = planned(sandbox, *flags, env={"HOSTPATH_NAMESPACE": ns})["blockers"]
    assert f"update, watch leases.coordination.k8s.io theirs in {ns}" in blocker["what"]
    Shell(sandbox, tmp_path).run(blocker["command"])
    wait_for(lambda: planned(sandbox, *flags, env={"HOSTPATH_NAMESPACE": ns})["blockers"] == [])


def test_the_command_for_a_users_permissions_gives_them_to_that_user(sandbox, tmp_path):
    sandbox.install("hostpath")
    ann = {"KUBECONFIG": str(sandbox.kubeconfig(user={"token": sandbox.token, "as": "ann o'neil"}))}
    [blocker] = planned(sandbox, "--controllers=hostpath", env=ann)["blockers"]
    Shell(sandbox, tmp_path).run(blocker["command"])
    wait_for(lambda: planned(sandbox, "--controllers=hostpath", env=ann)["blockers"] == [])


def test_a_secret_within_another_object_is_hidden_too():
    def work(password, *others):
        secret = {"kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": password}}
        spec = {"workload": {"manifests": [*others, secret]}}
        notes = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(spec)}
        fed_back = {"values": [{"name": "password", "fieldValue": {"type": "String", "string": password}}]}
        status = {"resourceStatus": {"manifests": [{"resourceMeta": {"kind": "Secret"}, "statusFeedback": fed_back}]}}
        metadata = {"name": "app", "annotations": notes}
        return {"kind": "ManifestWork", "metadata": metadata, "spec": spec, "status": status}

    page = {"kind": "ConfigMap", "data": {"text": "public"}}
    shown = [
        changed_fields(PlannedWrite(controller="c", before=work("hunter1"), after=after))
        for after in (work("hunter2"), work("hunter2", page), None)
    ]
    assert FieldChange(path="spec.workload.manifests[0].stringData.password", old=HIDDEN, new=HIDDEN) in shown[0]
    assert ("hunter" in str(shown), "public" in str(shown)) == (False, True)


@pytest.mark.parametrize(
    "holding",
    [
        lambda word: {"kind": "SecretList", "items": [{"data": {"key": word}}]},
        lambda word: {"kind": "Secret", "stringdata": {"key": word}},
        lambda word: {"kind": "Policy", "spec": {"raw": f"- kind: Secret\n  data: {{key: {word}}}\n"}},
        lambda word: {"kind": "Bundle", "items": ["a name", {"kind": "Secret", "data": {"key": word}}]},
        lambda word: {"kind": "ManifestWorkReplicaSet", "status": {"revisionKey": word}},
    ],
)
def test_a_secret_is_hidden_in_any_form_and_its_change_still_shows(holding):
    before, after = (holding(word) | {"metadata": {"name": "a"}} for word in ("hunter1", "hunter2"))
    [change] = changed_fields(PlannedWrite(controller="c", before=before, after=after))
    assert ("hunter" in str(change), HIDDEN in change.new) == (False, True)


def daemon_set(*containers, **spec):
    template = {"spec": {"containers": [{"name": name, "image": name} for name in containers]}}
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": "a"},
        "spec": {"template": template, **spec},
    }


@pytest.mark.parametrize(
    ("after", "paths", "restart"),
    [
        (daemon_set("a", "b", minReadySeconds=1), ["spec.minReadySeconds"], False),
        (daemon_set("b", "a"), ["spec.template.spec.containers[order]"], True),
        (daemon_set("b"), ["spec.template.spec.containers[a].name", "spec.template.spec.containers[a].image"], True),
    ],
)
def test_list_items_are_followed_by_name_and_only_a_changed_template_restarts_pods(after, paths, restart):
    write = PlannedWrite(controller="c", before=daemon_set("a", "b"), after=after)
    assert [field.path for field in changed_fields(write)] == paths
    assert bool(list(restarts([write]))) == restart


async def test_the_servers_warnings_are_shown(sandbox):
    class Endpoints(Resource, api_version="v1", plural="endpoints"):
        pass

    def build(setup):
        setup.reconciles(Endpoints, namespace="default")

    plan = await plan_for(sandbox, Plugin(controllers=[Controller("old", build)]))
    assert "endpoints: v1 Endpoints is deprecated" in "\n".join(as_text(plan))
    assert len(as_json(plan)["server_warnings"]) == 1


async def test_a_list_that_keeps_failing_is_an_error_with_its_cause(sandbox, relay, monkeypatch):
    monkeypatch.setattr("manager.plan.planner._FAILING_SECONDS", 0)
    relay.intercept = lambda request: Reply(404) if "/configmaps" in request.path else None
    plugins, options = {"busy": busy_plugin("default")}, Options(namespace=sandbox.namespace)
    plan = await Planner(plugins, endpoint_of(sandbox, relay.port), options, None, Clock()).run()
    assert [line.startswith("busy was not run: cannot list configmaps") for line in plan.errors] == [True]


async def test_an_optional_crd_is_not_in_the_way_even_if_a_required_one_is_missing(sandbox):
    class Required(Resource, api_version="absent.test/v1", plural="requireds"): ...

    class Optional(Resource, api_version="absent.test/v1", plural="optionals"): ...

    def build(setup):
        setup.reconciles(Required), setup.watches(Optional, optional=True)
        return SimpleNamespace(reconcile=None)

    plugins, options = {"both": Plugin(controllers=[Controller("both", build)])}, Options(namespace=sandbox.namespace)
    plan = await Planner(plugins, endpoint_of(sandbox), options, None, Clock()).run()
    assert ("requireds.absent.test" in str(plan.blockers), "optionals" in str(plan.blockers)) == (True, False)
