"""Which DaemonSet is kept, what the status says, and which kinds are served."""

import pytest

from api import Key, ObjectMeta, replace, with_metadata
from api.pods import Pod, PodPlacement
from api.workloads import DaemonSetStatus
from controllers.deviceplugin import resource_count
from controllers.deviceplugin.decide.daemonset import preferred
from controllers.deviceplugin.plugin import plugin
from controllers.deviceplugin.settings import Settings
from controllers.deviceplugin.status import readiness_of, status_for
from informers import Clock, ConfigError, SetAside
from informers.auth.endpoint import Endpoint
from informers.client.transport import Transport
from manager import Controller, Plugin
from manager.manager import Manager
from manager.options import Options
from manager.plugin.settings import read_settings
from tests.controllers.deviceplugin.specs import created, resource


def test_the_regular_name_is_preferred_and_then_the_oldest():
    def made(name, year, **metadata):
        return with_metadata(created("gpu"), name=name, creation_timestamp=f"{year}-01-01T00:00:00Z", **metadata)

    regular, old, new = made("regular", 2026), made("z", 2020), made("a", 2024)
    leaving = with_metadata(regular, deletion_timestamp="2026-02-01T00:00:00Z")
    assert preferred([new, old, regular], regular.key) is regular
    assert preferred([new, old, regular], Key("elsewhere", "regular")) is old
    assert preferred([leaving, new], regular.key) is new


@pytest.mark.parametrize(
    ("observed", "desired", "current", "ready", "reason"),
    [
        (1, 2, 2, 2, "RollingOut"),
        (1, 0, 0, 0, "RollingOut"),
        (2, 0, 0, 0, "NoMatchingNodes"),
        (2, 2, 1, 2, "RollingOut"),
        (2, 2, 2, 1, "RollingOut"),
        (2, 2, 2, 2, "PodsReady"),
    ],
)
def test_ready_takes_the_first_reason_that_fits(observed, desired, current, ready, reason):
    status = DaemonSetStatus(
        observed_generation=observed,
        desired_number_scheduled=desired,
        updated_number_scheduled=current,
        number_ready=ready,
    )
    readiness = readiness_of(replace(with_metadata(created("gpu"), generation=2), status=status))
    assert (readiness.reason, readiness.ready) == (reason, reason == "PodsReady")


def test_node_names_are_sorted_without_repeats_or_blanks():
    pods = [Pod(metadata=ObjectMeta(), spec=PodPlacement(node_name=node)) for node in ("c", "", "a", "c", "b")]
    assert status_for(resource("gpu"), created("gpu"), pods).node_names == ("a", "b", "c")


def test_the_reference_is_rewritten_only_for_another_daemon_set():
    def version(uid, current):
        live = with_metadata(created("gpu"), uid=uid, resource_version=current)
        return status_for(gpu, live, ()).controlled_daemon_set.resource_version

    reference = {"uid": "first", "resourceVersion": "1"}
    gpu = resource("gpu", status={"desiredNumberScheduled": 0, "numberReady": 0, "controlledDaemonSet": reference})
    assert (version("first", "2"), version("second", "3")) == ("1", "3")


def test_devices_chooses_the_controllers():
    settings = read_settings(Settings, {"--devices": "GPU, qat,"}, {})
    assert [each.name for each in plugin.controllers(settings)] == ["deviceplugin-gpu", "deviceplugin-qat"]
    assert len(plugin.controllers(Settings())) == 8


@pytest.mark.parametrize(
    ("flags", "environ", "message"),
    [
        ({"--devices": "gpu,tpu"}, {}, "unknown device 'tpu'"),
        ({"--devices": ""}, {}, "unknown device ''"),
        ({"--devices": "gpu,qat,gpu"}, {}, "gpu is named twice"),
        ({}, {"DEVICEPLUGIN_NAMESPACE": "a/b"}, "DEVICEPLUGIN_NAMESPACE"),
        ({}, {"DEVICEPLUGIN_SECRET": "one,two"}, "DEVICEPLUGIN_SECRET"),
    ],
)
def test_a_bad_setting_stops_the_start(flags, environ, message):
    with pytest.raises(ConfigError, match=message):
        read_settings(Settings, flags, environ)


async def test_any_controller_can_ask_for_the_count_of_a_kind():
    setups = []
    plugins = {"asking": Plugin(controllers=[Controller("asking", setups.append)]), "deviceplugin": plugin}
    options = Options(namespace="default", flags={"--devices": "gpu"}, environ={})
    unused = Transport(Endpoint(server="https://127.0.0.1"), Clock())
    manager = Manager(plugins, unused, options, Clock())
    (store,) = (each.store for each in manager.informers if each.scope.resource.api.kind == "GpuDevicePlugin")
    store.put(resource("gpu"))
    store.put(SetAside(ObjectMeta(name="unreadable"), "it does not fit"))
    assert [resource_count(setups[0], kind) for kind in ("GpuDevicePlugin", "QatDevicePlugin")] == [2, 0]
