"""A plan follows effects, and `plan -f` applies files as kubectl does. One hub with a running manager serves all."""

import json
from datetime import timedelta

import pytest
import yaml

from api import Key, ObjectMeta, has_label, replace, with_metadata
from api.cluster import GROUP, SET_LABEL
from api.core import ConfigMap
from informers import Clock, Scope
from manager import Controller, Plugin
from manager.options import Options
from manager.plan.dryrun import MOST_ROUNDS
from manager.plan.files import Document
from manager.plan.merge import KUBECTLS_COPY
from manager.plan.output import as_json, as_text
from manager.plan.planner import Planner
from manager.plugin.plugin import load
from manager.sandbox import Refused, wait_for
from tests.support.live import endpoint_of, new_namespace
from tests.support.objects import cluster, config_map
from tests.support.shell import Shell

HUB = "managedcluster,placement,workreplicaset"
MERGE_PATCH = {"Content-Type": "application/merge-patch+json"}
TEAM = {"team": "a"}
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": "hunter2"}}


def tenant(ns, **placement):
    def obj(api_version, kind, name, spec):
        return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": ns}, "spec": spec}

    rollout = {"placementRefs": [{"name": "shop"}], "manifestWorkTemplate": {"workload": {"manifests": [SECRET]}}}
    return [
        obj("work.open-cluster-management.io/v1alpha1", "ManifestWorkReplicaSet", "shop", rollout),
        obj(f"{GROUP}/v1beta1", "Placement", "shop", placement),
        obj(f"{GROUP}/v1beta2", "ManagedClusterSetBinding", "default", {"clusterSet": "default"}),
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns}},
    ]


def member(name, **spec):
    spec = {"hubAcceptsClient": True, "leaseDurationSeconds": 3600, **spec}
    return cluster(name, labels={SET_LABEL: "default"}, **spec) | {"apiVersion": f"{GROUP}/v1"}


@pytest.fixture(scope="module")
def hub(sandbox):
    """Clusters a to d run the work of the tenant `web`. The cluster `silent` has never reported."""
    kube = sandbox.admin
    sandbox.install(HUB)
    with sandbox.start_manager(HUB, "--leader-elect") as replica:
        for name in "abcd":
            kube.create(member(name) | {"status": cluster(name, available=True)["status"]})
        kube.create(member("silent"))
        wait_for(
            lambda: (
                [each["metadata"]["name"] for each in kube.list("ManagedCluster") if each["spec"].get("taints")]
                == ["silent"]
            )
        )
        replica.wait_until_idle()
        kube.apply(*reversed(tenant("web")))
        wait_for(lambda: len(kube.list("ManifestWork")) == 4)
        replica.wait_until_idle()
        yield replica


async def plan_of(sandbox, *objects, plugins=None):
    planner = Planner(
        load(HUB) if plugins is None else plugins,
        endpoint_of(sandbox),
        Options(namespace=sandbox.namespace),
        None,
        Clock(),
    )
    return await planner.run([Document("f.yaml", obj) for obj in objects])


def actions(plan, kind):
    assert plan.errors == []
    return [(write.action, write.key.namespace or write.key.name) for write, _ in plan.changes if write.kind == kind]


async def test_a_taint_is_followed_to_the_decisions_and_to_the_work_that_would_be_deleted(sandbox, hub):
    plan = await plan_of(sandbox, member("b", taints=[{"key": "upkeep", "effect": "NoSelect"}]))
    assert actions(plan, "ManifestWork") == [("delete", "b")]
    assert "The Placement web/shop would drop b." in plan.disruptions
    assert "hunter2" not in json.dumps(as_json(plan))
    assert plan.notes == []


async def test_denying_a_cluster_warns_that_its_works_would_go(sandbox, hub):
    plan = await plan_of(sandbox, member("b", hubAcceptsClient=False))
    assert any("b would be denied" in line and "works are deleted" in line for line in plan.disruptions)


async def test_a_label_that_is_a_number_is_named_as_the_cause_without_the_whole_object(sandbox, hub):
    placement = tenant("web")[1]
    placement["metadata"]["labels"] = {"tier": 1}
    [error] = (await plan_of(sandbox, placement)).errors
    assert ("labels.tier" in error, "apiVersion" in error) == (True, False)


async def test_a_smaller_selection_deletes_works_at_once_although_another_cluster_is_out_of_touch(sandbox, hub):
    plan = await plan_of(sandbox, tenant("web", numberOfClusters=3)[1])
    assert actions(plan, "ManifestWork") == [("delete", "d")]


async def test_a_collapse_shows_the_works_that_would_be_held(sandbox, hub):
    typo = [{"requiredClusterSelector": {"labelSelector": {"matchLabels": {"env": "prdo"}}}}]
    plan = await plan_of(sandbox, tenant("web", predicates=typo)[1])
    assert actions(plan, "ManifestWork") == []
    [hold] = [line for line in plan.disruptions if "web/shop would hold the removal" in line]
    assert "a, b, c, d" in hold


async def test_a_new_tenant_gets_its_works_although_the_files_create_its_namespace_last(sandbox, hub):
    plan = await plan_of(sandbox, *tenant("new"))
    assert actions(plan, "ManifestWork") == [("create", name) for name in "abcd"]
    assert [line for line in plan.unseen if "timers" not in line] == []
    assert "hunter2" not in "\n".join(as_text(plan))
    assert sandbox.admin.find("Namespace", "new") is None


async def test_a_new_cluster_gets_its_namespace_its_bindings_and_a_work_that_tolerates_its_taint(sandbox, hub):
    plan = await plan_of(sandbox, member("e"), tenant("web", tolerations=[{"operator": "Exists"}])[1])
    assert actions(plan, "RoleBinding") == [("create", "e")] * 2
    assert actions(plan, "ManifestWork") == [("create", "e"), ("create", "silent")]


async def test_a_template_that_is_too_large_for_kubectls_annotation_is_still_planned(sandbox, hub):
    large = tenant("large")
    large[0]["spec"]["manifestWorkTemplate"]["workload"]["manifests"] = [SECRET | {"stringData": {"a": "x" * 300_000}}]
    plan = await plan_of(sandbox, *large)
    assert actions(plan, "ManifestWork") == [("create", name) for name in "abcd"]
    assert "--server-side: ManifestWorkReplicaSet large/shop." in plan.notes[-1]


def test_the_command_exits_as_a_plan_does_and_sends_only_dry_runs(sandbox, hub, tmp_path):
    def plan(objects, exits):
        (tmp_path / "in.yaml").write_text(yaml.safe_dump_all(objects))
        flags = f"--controllers={HUB} --namespace={sandbox.namespace} --kubeconfig={kubeconfig}"
        return Shell(sandbox, tmp_path).run(f"watchbill plan {flags} --default-namespace=web -f - <in.yaml", exits)

    kubeconfig = sandbox.kubeconfig(sandbox.audited["client"])
    assert "No changes." in plan(tenant("web"), exits=0)
    assert "delete ManifestWork d/" in plan([tenant("", numberOfClusters=3)[1]], exits=2)
    failed = plan([tenant("web", numberOfCluster=3)[1], SECRET | {"kind": "Secrett"}], exits=1)
    assert "spec.numberOfCluster: field not declared" in failed
    assert "the server has no kind Secrett in v1" in failed
    writes = sandbox.writes("client", housekeeping=True)
    assert {"dryRun=All" in write["requestURI"] for write in writes} == {True}
    assert len(sandbox.admin.list("ManifestWork")) == 4


@pytest.mark.parametrize("write", ["create", "apply"])
async def test_the_servers_refusal_of_a_secret_does_not_quote_it(sandbox, write):
    secret = SECRET | {"metadata": {"name": "db", "namespace": new_namespace(sandbox)}}
    getattr(sandbox.admin, write)(secret)
    plan = await plan_of(sandbox, secret | {"data": {"token": "not base64 swordfish"}}, plugins={})
    [error] = plan.errors
    assert "base64" in error
    assert not [text for text in ("hunter2", "aHVudGVyMg", "swordfish") if text in error]
    [error] = (await plan_of(sandbox, secret | {"stringData": {"pin": 86753091}}, plugins={})).errors
    assert "86753091" not in error


def deployment(ns, *containers, **spec):
    template = {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": list(containers)}}
    spec |= {"selector": {"matchLabels": {"app": "a"}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a", "namespace": ns}, "spec": spec}


def container(name, *variables):
    return {"name": name, "image": name, "env": [{"name": each, "value": "1"} for each in variables]}


async def test_the_planned_objects_are_those_that_kubectl_apply_then_stores(sandbox, hub, tmp_path):
    def apply(objects):
        (file := tmp_path / "in.yaml").write_text(yaml.safe_dump_all(objects))
        sandbox.kubectl("apply", "-f", str(file))

    def content(obj):
        return obj["spec"], obj["metadata"].get("labels"), obj["metadata"]["annotations"][KUBECTLS_COPY]

    ns, kube = new_namespace(sandbox), sandbox.admin
    first = [
        deployment(ns, container("one", "A", "B"), container("two"), minReadySeconds=5),
        tenant(ns, numberOfClusters=2, clusterSets=["east", "west"])[1],
    ]
    apply(first)
    added = {"op": "add", "path": "/spec/template/spec/containers/1", "value": container("sidecar")}
    kube.patch(first[0], [added, {"op": "add", "path": "/spec/replicas", "value": 7}])
    kube.patch(first[1], {"metadata": {"labels": {"by": "hand"}}, "spec": {"tolerations": [{"operator": "Exists"}]}})
    second = [
        deployment(ns, container("new"), container("one", "C", "B"), strategy={"type": "Recreate"}),
        tenant(ns, clusterSets=["west"])[1],
    ]
    plan = await plan_of(sandbox, *second, plugins={})
    apply(second)
    assert [content(write.after) for write, _ in plan.changes] == [content(kube.refresh(obj)) for obj in second]
    assert "numberOfClusters" not in plan.changes[1][0].after["spec"]
    [error] = (await plan_of(sandbox, tenant(ns, numberOfCluster=3)[1], plugins={})).errors
    assert 'unknown field "spec.numberOfCluster"' in error


def kubectl_apply(sandbox, obj, *flags):
    (file := sandbox.folder / "applied.json").write_text(json.dumps(obj))
    sandbox.kubectl("apply", f"--filename={file}", *flags)


async def test_what_was_applied_server_side_is_planned_as_its_applier_then_stores_it(sandbox, hub):
    ns, flux = new_namespace(sandbox), ("--server-side", "--force-conflicts", "--field-manager=flux")
    first = [
        deployment(ns, container("one", "A", "B"), container("two"), minReadySeconds=5),
        tenant(ns, numberOfClusters=2)[1],
    ]
    for obj in first:
        kubectl_apply(sandbox, obj, *flux)
        labelled = {key: obj[key] for key in ("apiVersion", "kind")} | {"metadata": obj["metadata"] | {"labels": TEAM}}
        sandbox.admin.apply(labelled)
    sandbox.admin.patch(first[0], {"spec": {"replicas": 7, "paused": True}})
    hub.wait_until_idle()
    assert (await plan_of(sandbox, *first, plugins={})).changes == []

    second = [deployment(ns, container("one", "B"), replicas=2), tenant(ns)[1]]
    plan = await plan_of(sandbox, *second, plugins={})
    for obj in second:
        kubectl_apply(sandbox, obj, *flux)
    planned = [(write.after["spec"], write.after["metadata"]["labels"]) for write, _ in plan.changes]
    assert planned == [(sandbox.admin.refresh(obj)["spec"], TEAM) for obj in second]
    assert "numberOfClusters" not in planned[1][0]


@pytest.mark.parametrize("server_side", ["--server-side=false", "--server-side=true"])
async def test_a_dropped_field_goes_and_the_fields_of_others_stay_even_if_only_planned(sandbox, server_side):
    async def mark(client, page):
        await client.patch(page, replace(page, data=page.data | {"planned": "1"}))

    ns = new_namespace(sandbox)
    kubectl_apply(sandbox, config_map("page", ns, kept="1", dropped="1"), server_side)
    sandbox.admin.apply(config_map("page", ns, theirs="1"))
    files = config_map("page", ns, kept="overruled"), config_map("page", ns, kept="1")
    plan = await plan_of(sandbox, *files, plugins=plugin_of(ns, mark))
    assert [(write.controller, write.after["data"]) for write, _ in plan.changes] == [
        ("file f.yaml", {"kept": "1", "theirs": "1", "planned": "1"})
    ]


async def test_an_apply_that_the_server_refuses_for_want_of_a_planned_object_is_planned_as_it_is_later_stored(sandbox):
    def app(*containers, labels, finalizers, **spec):
        obj = deployment(ns, *containers, **spec)
        return obj | {"metadata": obj["metadata"] | {"labels": labels, "finalizers": finalizers}}

    def content(obj):
        return obj["spec"], obj["metadata"]["labels"], obj["metadata"]["finalizers"]

    def is_enforced():
        try:
            return not kube.request("PATCH", f"{kube.path(first)}?dryRun=All", {}, MERGE_PATCH)
        except Refused:
            return True

    kube, ns, flux = sandbox.admin, new_namespace(sandbox), ("--server-side", "--field-manager=flux")
    one, ports = container("one", "B"), {"ports": [{"containerPort": 80}]}
    udp = {"containerPort": 80, "protocol": "UDP"}
    first = app(
        container("one", "A", "B") | {"ports": [{"containerPort": 80}, {"containerPort": 81}, udp]},
        container("two"),
        labels={"dropped": "1"},
        finalizers=["a.test/kept", "a.test/dropped"],
        minReadySeconds=5,
        replicas=3,
    )
    kubectl_apply(sandbox, first, *flux)
    theirs = {"replicas": 3, "template": {"spec": {"containers": [container("sidecar")]}}}
    kube.apply(first | {"metadata": {"namespace": ns, "name": "a", "labels": TEAM}, "spec": theirs})
    kube.patch(first, [{"op": "add", "path": "/spec/template/spec/containers/1/workingDir", "value": "/by-hand"}])
    binding = refuse_updates(kube, ns, 'configmaps "settings" not found')
    wait_for(is_enforced, "the policy")

    second = app(one | ports | {"image": "new"}, labels={}, finalizers=["a.test/kept"])
    [error] = (await plan_of(sandbox, second, plugins={})).errors
    assert '"settings" not found' in error
    plan = await plan_of(sandbox, config_map("settings", ns), second, plugins={})
    assert (plan.errors, [line.partition(":")[0] for line in plan.unseen]) == (
        [],
        [f"The server could not check deployments.apps {ns}/a"],
    )
    kube.delete(binding)
    wait_for(lambda: not is_enforced(), "the policy's end")
    kubectl_apply(sandbox, second, *flux)
    [planned] = (write.after for write, _ in plan.changes if write.kind == "Deployment")
    assert content(planned) == content(kube.refresh(second))


def refuse_updates(kube, ns, message):
    """Stands in for a webhook that refuses a Deployment for as long as something that it needs is missing."""
    rule = {"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["deployments"]}
    validation = {"expression": f"request.namespace != '{ns}'", "message": message}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}
    kube.create({"kind": "ValidatingAdmissionPolicy", "metadata": {"name": ns}, "spec": policy})
    binding = {"policyName": ns, "validationActions": ["Deny"]}
    return kube.create({"kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": ns}, "spec": binding})


async def test_a_second_apply_to_an_object_that_is_only_planned_drops_what_the_first_one_set(sandbox):
    async def apply(client, page):
        if page.name == "page":
            child = ConfigMap(metadata=ObjectMeta(name="child", namespace=ns))
            first = with_metadata(child, labels={"old": "1"}, finalizers=("a.test/old", "a.test/kept"))
            live = await client.apply(replace(first, data={"old": "1"}))
            labels, finalizers = live.metadata.labels | TEAM, (*live.metadata.finalizers, "a.test/theirs")
            await client.patch(live, with_metadata(live, labels=labels, finalizers=finalizers))
            await client.apply(replace(with_metadata(child, finalizers=("a.test/kept",)), data={"new": "1"}))

    ns = new_namespace(sandbox)
    plan = await plan_of(sandbox, config_map("page", ns), plugins=plugin_of(ns, apply))
    [child] = (write.after for write, _ in plan.changes if write.key.name == "child")
    assert (child["data"], child["metadata"]["labels"], plan.errors, plan.unseen) == ({"new": "1"}, TEAM, [], [])
    assert child["metadata"]["finalizers"] == ["a.test/kept", "a.test/theirs"]


async def test_a_file_does_not_take_the_place_of_a_tool_that_has_applied_other_fields(sandbox):
    ns = new_namespace(sandbox)
    sandbox.admin.create(config_map("page", ns, ours="1"))
    kubectl_apply(sandbox, config_map("page", ns, theirs="1"), "--server-side", "--field-manager=unrelated")
    plan = await plan_of(sandbox, config_map("page", ns, ours="2"), plugins={})
    assert [write.after["data"] for write, _ in plan.changes] == [{"ours": "2", "theirs": "1"}]


async def test_a_file_does_not_take_the_place_of_what_a_controller_has_applied(sandbox):
    ns = new_namespace(sandbox)
    kubectl_apply(sandbox, config_map("page", ns, ours="1"), "--server-side", "--field-manager=watchbill")
    plan = await plan_of(sandbox, config_map("page", ns, new="1"), plugins={})
    assert [write.after["data"] for write, _ in plan.changes] == [{"ours": "1", "new": "1"}]


def plugin_of(ns, step):
    class Reconciler:
        def __init__(self, setup):
            self.client, self.pages = setup.client, setup.reconciles(ConfigMap, namespace=ns)

        async def reconcile(self, key):
            if page := self.pages.get(key):
                await step(self.client, page)

    return {"own": Plugin(controllers=[Controller("own", Reconciler)])}


async def test_a_controller_that_never_settles_is_stopped_at_the_bound_and_named(sandbox):
    async def count(client, page):
        await client.patch(page, replace(page, data={"n": str(int(page.data["n"]) + 1)}))

    sandbox.admin.create(config_map("count", ns := new_namespace(sandbox), n="0"))
    plan = await plan_of(sandbox, plugins=plugin_of(ns, count))
    assert f'~ data.n: "0" -> "{MOST_ROUNDS}"' in "\n".join(as_text(plan))
    assert plan.unseen == [f"own had not settled after {MOST_ROUNDS} rounds, and would go on with {ns}/count."]


async def test_a_reconcile_reads_its_planned_writes_back_and_gets_over_a_write_that_raced_with_it(sandbox):
    ns, seen = new_namespace(sandbox), []
    first = sandbox.admin.create(config_map("first", ns))
    old = sandbox.admin.create(config_map("old", ns, labels={"made": "yes"}))

    async def step(client, page):
        if page.name == "first" and "done" not in page.data:
            sandbox.admin.patch(first, {"data": {"raced": "yes"}})
            await client.patch(page, replace(page, data=page.data | {"done": "yes"}))
            await client.create(ConfigMap(metadata=ObjectMeta(name="new", namespace=ns, labels={"made": "yes"})))
            await client.delete(await client.get(ConfigMap, Key(ns, "old")))
            seen.extend(each.name for each in (await client.list(Scope(ConfigMap, ns, has_label("made")))).readable)

    plan = await plan_of(sandbox, plugins=plugin_of(ns, step))
    assert (seen, plan.errors, plan.unseen) == (["new"], [], [])
    assert [field.path for field in plan.changes[0][1]] == ["data.done"]
    assert sandbox.admin.refresh(old) == old


async def test_a_server_side_apply_drops_the_fields_that_it_no_longer_sets_and_settles(sandbox):
    async def apply(client, page):
        await client.apply(ConfigMap(metadata=ObjectMeta(name=page.name, namespace=ns), data={"new": "1"}))

    old = config_map("page", ns := new_namespace(sandbox), old="1")
    path, headers = sandbox.admin.path(old), {"Content-Type": "application/apply-patch+yaml"}
    sandbox.admin.request("PATCH", f"{path}?fieldManager=watchbill", old, headers)
    sandbox.admin.patch(old, {"data": {"theirs": "1"}})
    plan = await plan_of(sandbox, plugins=plugin_of(ns, apply))
    assert ([write.after["data"] for write, _ in plan.changes], plan.unseen) == ([{"new": "1", "theirs": "1"}], [])


async def test_a_key_that_enqueues_itself_for_later_has_settled(sandbox):
    class Poller:
        def __init__(self, setup):
            self.enqueue = setup.enqueue
            setup.always(Key("", "all"))

        async def reconcile(self, key):
            self.enqueue(key, after=timedelta(hours=1))

    plan = await plan_of(sandbox, plugins={"own": Plugin(controllers=[Controller("own", Poller)])})
    assert plan.unseen == ["own would set timers, 1 in all. The first, for all, ends in 1h."]


async def test_what_the_manager_would_do_anyway_is_left_out_of_the_plan_of_a_file(sandbox):
    async def mark(client, page):
        await client.patch(page, replace(page, data={"marked": "yes"}))

    sandbox.admin.create(config_map("unrelated", ns := new_namespace(sandbox)))
    plan = await plan_of(sandbox, config_map("mine", ns), plugins=plugin_of(ns, mark))
    assert [(write.controller, write.key.name) for write, _ in plan.changes] == [
        ("file f.yaml", "mine"),
        ("own", "mine"),
    ]
    assert "has changes to make (1)" in plan.notes[0]
