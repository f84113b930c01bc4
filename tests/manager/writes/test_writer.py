"""The shared ways of writing: a patch under the resourceVersion, finalizers, and children kept as desired."""

from types import SimpleNamespace

import pytest

from api import LabelSelector, ObjectMeta, replace, with_metadata
from api.core import ConfigMap
from api.pods import Container, PodSpec, PodTemplate, TemplateMeta, default_pull_policy, env_from_field
from api.workloads import DaemonSet, DaemonSetSpec, selects_other_pods
from informers import Conflict
from manager import Controller, Plugin, overwrite, uncontrolled
from tests.support.live import new_namespace, running, until
from tests.support.objects import config_map

OURS = {"ours": "yes"}


@pytest.fixture
async def tools(sandbox):
    tools = SimpleNamespace(ns=new_namespace(sandbox))

    def build(setup):
        tools.client = setup.client
        tools.pages = setup.owns(ConfigMap, lambda _: (), namespace=tools.ns, labels=OURS)
        tools.daemons = setup.owns(DaemonSet, lambda _: (), namespace=tools.ns)

    async with running(sandbox, Plugin(controllers=[Controller("test", build)])):
        await until(lambda: tools.pages.served and tools.daemons.served)
        yield tools


def daemon_set(ns, app="a"):
    env = (env_from_field("NODE", "spec.nodeName"),)
    container = Container(name="main", image="main:1", image_pull_policy=default_pull_policy("main:1"), env=env)
    template = PodTemplate(metadata=TemplateMeta(labels={"app": app}), spec=PodSpec(containers=(container,)))
    spec = DaemonSetSpec(selector=LabelSelector(match_labels={"app": app}), template=template)
    return DaemonSet(metadata=ObjectMeta(name="daemons", namespace=ns), spec=spec)


async def cached(cache, stored):
    version = stored["metadata"]["resourceVersion"]
    return (await until(lambda: [obj for obj in cache.all() if obj.metadata.resource_version == version]))[0]


async def test_a_list_is_never_patched_over_someone_elses_change(sandbox, tools):
    stored = sandbox.admin.create(config_map("a", tools.ns, labels=OURS))
    stale = await tools.client.add_finalizer(await cached(tools.pages, stored), "example.test/ours")
    sandbox.admin.patch(stored, {"metadata": {"finalizers": ["example.test/theirs"], "labels": None}})
    with pytest.raises(Conflict):
        await tools.client.remove_finalizer(stale, "example.test/ours")
    with pytest.raises(Conflict):  # Here the server cannot even apply the patch, and says 422.
        await tools.client.patch(stale, with_metadata(stale, labels={"ours": "no"}))
    assert sandbox.admin.refresh(stored)["metadata"]["finalizers"] == ["example.test/theirs"]


async def test_an_object_outside_the_cache_is_adopted_and_keeps_what_is_not_ours(sandbox, tools):
    theirs = config_map("a", tools.ns, labels={"team": "blue"}, text="old") | {"binaryData": {"logo": "AA=="}}
    sandbox.admin.create(theirs)
    desired = ConfigMap(metadata=ObjectMeta(name="a", namespace=tools.ns, labels=OURS), data={"text": "new"})
    assert (await tools.pages.ensure(desired, adopt_if=uncontrolled)).action == "updated"
    stored = sandbox.admin.refresh(theirs)
    assert stored["metadata"]["labels"] == {"team": "blue", **OURS}
    assert (stored["data"], stored["binaryData"]) == ({"text": "new"}, {"logo": "AA=="})


async def test_server_defaults_are_no_drift_and_real_drift_is_repaired_in_place(sandbox, tools):
    desired = daemon_set(tools.ns)
    assert (await tools.daemons.ensure(desired)).action == "created"
    stored = sandbox.admin.get("DaemonSet", "daemons", tools.ns)
    assert (await cached(tools.daemons, stored)).spec == desired.spec

    pod = "/spec/template/spec"
    drift = [
        {"op": "add", "path": f"{pod}/containers/0/image", "value": "main:2"},
        {"op": "add", "path": f"{pod}/containers/0", "value": {"name": "sidecar", "image": "x"}},
        {"op": "add", "path": f"{pod}/dnsPolicy", "value": "Default"},
        {"op": "add", "path": "/spec/template/metadata/annotations", "value": {"restarted/at": "now"}},
    ]
    await cached(tools.daemons, sandbox.admin.patch(stored, drift))
    assert (await tools.daemons.ensure(desired, update=overwrite)).action == "updated"
    template = (repaired := sandbox.admin.refresh(stored))["spec"]["template"]
    expected = stored["spec"]["template"]["spec"]
    assert template["spec"] == expected
    assert template["metadata"]["annotations"] == {"restarted/at": "now"}
    await cached(tools.daemons, repaired)
    assert (await tools.daemons.ensure(desired, update=overwrite)).action is None


async def test_an_immutable_difference_replaces_the_child_and_an_unwanted_one_goes(sandbox, tools):
    old = (await tools.daemons.ensure(daemon_set(tools.ns))).object
    new = (await tools.daemons.ensure(daemon_set(tools.ns, "b"), replace_if=selects_other_pods)).object
    assert new.metadata.uid != old.metadata.uid
    await until(lambda: tools.daemons.get(new.key) == new)
    assert await tools.daemons.ensure_absent(new.key)
    assert sandbox.admin.list("DaemonSet", tools.ns) == []
    with pytest.raises(Conflict):  # Losing a race with a deletion is no error either.
        await tools.client.patch(new, replace(new, spec=replace(new.spec, min_ready_seconds=1)))
