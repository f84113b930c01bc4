import json

from api import ConditionStatus, Key, Resource
from api.core import ConfigMap
from api.machinery.crd import crd
from api.machinery.times import format_micro_time
from informers import Client, Clock
from manager import Health, Plugin, Report
from manager.sandbox.relay import Relay, Reply
from manager.status.output import as_text
from manager.status.survey import Section, Survey
from tests.support.clusters import prove_work
from tests.support.live import ShiftedClock, connected, endpoint_of, in_background, until
from tests.support.objects import config_map


def screen(rows, most_rows=8):
    return "\n".join(as_text([Section("test", "Thing", rows, "")], most_rows=most_rows, width=100))


def test_ten_thousand_objects_fit_on_a_screen_and_those_that_are_not_well_are_named():
    rows = [
        (Key("", f"c{n:05}"), Health("Up") if n % 100 else Health("Down", "no word", well=False)) for n in range(10_000)
    ]
    lines = screen(rows).splitlines()
    assert (lines[1], lines[2].split()) == ("  Thing: 9,900 Up, 100 Down", ["c00000", "Down", "no", "word"])
    assert (len(lines), lines[-1].split()[:2]) == (11, ["and", "92"])
    assert len(screen(rows, None).splitlines()) == 10_002


def test_among_many_objects_each_state_and_each_rollout_is_named():
    rows = [(Key("", f"a{n:03}"), Health("Done") if n % 2 else Health("Pending", well=False)) for n in range(200)]
    rows += [
        (Key("", "y"), Health("Progressing", "3 of 9", underway=True)),
        (Key("", "z"), Health("Error", well=False)),
    ]
    *_, error, progress, more = (line.split() for line in screen(rows).splitlines())
    assert (error, progress, more[:2]) == (["z", "Error"], ["y", "Progressing", "3", "of", "9"], ["and", "94"])


def test_text_from_the_cluster_cannot_control_the_terminal():
    hostile = "\x1b]0;x\x07\x9b2J\u202e\r\n[bold]"
    shown = screen([(Key("", "a"), Health(hostile, hostile * 1000))])
    assert all(line.isprintable() for line in shown.splitlines()[1:])
    assert "[bold]" in shown
    assert len(shown) < 2000


def test_it_names_the_leader_and_says_when_a_kind_is_missing(sandbox):
    def status(*flags):
        done = sandbox.watchbill("status", "--controllers=managedcluster", *flags)
        assert done.returncode == 0, done.stderr
        return done.stdout

    empty = status()
    assert "its CRD is not installed" in empty
    assert "no replica leads under the name watchbill" in empty
    sandbox.install("managedcluster")
    with sandbox.start_manager("managedcluster", "--leader-elect"):
        name = prove_work(sandbox)["metadata"]["name"]
        holder = sandbox.admin.get("Lease", "watchbill", sandbox.namespace)["spec"]["holderIdentity"]
        kinds = {kind["kind"]: kind["objects"] for kind in json.loads(status("-o", "json"))["kinds"]}
    assert holder in kinds["Lease"][0]["detail"]
    assert [row["name"] for row in kinds["ManagedCluster"]] == [name]


def test_it_exits_with_1_after_showing_the_rest_if_the_server_fails(sandbox):
    with Relay(sandbox) as relay:
        relay.intercept = lambda request: Reply(500) if "/placements" in request.path else None
        kubeconfig = sandbox.kubeconfig(port=relay.port)
        done = sandbox.watchbill("status", "--controllers=placement", "--output=json", f"--kubeconfig={kubeconfig}")
    problems = {kind["kind"]: kind["problem"] for kind in json.loads(done.stdout)["kinds"]}
    assert (done.returncode, done.stderr) == (1, "Error: the API server failed to list Placement\n")
    assert (problems["Lease"], bool(problems["Placement"])) == ("", True)


async def test_a_kind_that_the_server_fails_to_list_does_not_hide_the_others(sandbox):
    class Broken(Resource, api_version="example.test/v2", plural="brokens"):
        spec: ConditionStatus = ConditionStatus()

    definition = crd(Broken)
    [version] = definition["spec"]["versions"]
    definition["spec"]["versions"] = [version | {"name": "v1"}, version | {"storage": False}]
    converter = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:1"}}
    definition["spec"]["conversion"] = {"strategy": "Webhook", "webhook": converter}
    sandbox.admin.apply(definition)
    sandbox.admin.create(
        {"apiVersion": "example.test/v1", "kind": "Broken", "metadata": {"name": "a", "namespace": "default"}}
    )
    sandbox.admin.create(config_map("fine", "default"))
    reports = [Report(kind, lambda obj, now: Health("Up")) for kind in (Broken, ConfigMap)]
    async with connected(endpoint_of(sandbox)) as transport:
        survey = Survey({"test": Plugin(controllers=[], reports=reports)}, [], Client(transport), Clock())
        broken, others = await survey.once()
    assert "conversion webhook" in broken.problem
    assert Key("default", "fine") in dict(others.rows)


async def test_a_lease_does_not_expire_while_the_other_kinds_are_listed(sandbox, relay):
    def take_an_hour(request):
        if "configmaps" in request.path:
            clock.skipped = 3600

    clock, relay.intercept = ShiftedClock(), take_an_hour
    spec = {"holderIdentity": "me", "leaseDurationSeconds": 600, "renewTime": format_micro_time(clock.now())}
    sandbox.admin.create({"kind": "Lease", "metadata": {"name": "slow", "namespace": "default"}, "spec": spec})
    plugin = Plugin(controllers=[], reports=[Report(ConfigMap, lambda obj, now: Health("Up"))])
    async with connected(endpoint_of(sandbox, relay.port)) as transport:
        leader, _ = await Survey({"test": plugin}, [Key("default", "slow")], Client(transport), clock).once()
    assert [health.state for _, health in leader.rows] == ["Held"]


async def test_watching_follows_the_cluster(sandbox):
    report = Report(ConfigMap, lambda page, now: Health(page.data.get("state", "")))
    states = set()

    def show(sections):
        states.update(health.state for _, health in sections[0].rows)

    async with connected(endpoint_of(sandbox)) as transport:
        survey = Survey({"test": Plugin(controllers=[], reports=[report])}, [], Client(transport), Clock())
        async with in_background(lambda: survey.follow(show)):
            page = sandbox.admin.create(config_map("watched", "default", state="first"))
            await until(lambda: "first" in states)
            sandbox.admin.patch(page, {"data": {"state": "second"}})
            await until(lambda: "second" in states)


def test_it_exits_with_1_if_a_proxy_answers_404(sandbox, relay):
    relay.intercept = lambda request: Reply(404, b"404 page not found")
    done = sandbox.watchbill("status", "--controllers=placement", f"--kubeconfig={sandbox.kubeconfig(port=relay.port)}")
    assert (done.returncode, "not installed" in done.stdout, "discovery" in done.stdout) == (1, False, True)


def test_status_and_plan_name_an_object_that_is_nested_too_deeply(sandbox):
    sandbox.install("managedcluster,placement,workreplicaset")
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": "DEEP"}
    spec = {"placementRefs": [{"name": "a"}], "manifestWorkTemplate": {"workload": {"manifests": [manifest]}}}
    work_set = {"apiVersion": "work.open-cluster-management.io/v1alpha1", "kind": "ManifestWorkReplicaSet"}
    text = json.dumps(work_set | {"metadata": {"name": "deep"}, "spec": spec})
    (file := sandbox.folder / "deep.json").write_text(text.replace('"DEEP"', "[" * 1500 + "]" * 1500))
    path = f"/apis/{work_set['apiVersion']}/namespaces/default/manifestworkreplicasets"
    sandbox.kubectl("create", f"--raw={path}", f"--filename={file}")
    for command in ("status", "plan"):
        done = sandbox.watchbill(command, "--controllers=workreplicaset")
        assert (done.returncode, done.stderr) == (0, "")
        assert "nested more than 200 levels" in done.stdout
