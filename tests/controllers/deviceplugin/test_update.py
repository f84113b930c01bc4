"""What happens to a DaemonSet that exists."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from api import replace, with_metadata
from api.pods import Container, EmptyDir, EnvVar, LocalReference, Resources, SecurityContext, Volume, VolumeMount
from api.scheduling import Toleration
from api.workloads import UpdateStrategy
from controllers.deviceplugin.kinds import ADAPTERS
from tests.controllers.deviceplugin.specs import IDXD_INIT, QAT_INIT, after, created, edited, names, pod, specs


def reordered(daemon_set, order):
    def container(each):
        return replace(each, env=tuple(order(each.env)), volume_mounts=tuple(order(each.volume_mounts)))

    spec = pod(daemon_set)
    return edited(
        daemon_set,
        volumes=tuple(order(spec.volumes)),
        containers=tuple(map(container, spec.containers)),
        init_containers=tuple(map(container, spec.init_containers)),
    )


def by_name(items):
    return sorted(items, key=lambda item: item.name)


def with_container(daemon_set, **changes):
    return edited(daemon_set, containers=(replace(pod(daemon_set).containers[0], **changes),))


@pytest.mark.parametrize("device", ADAPTERS)
@settings(max_examples=30)
@given(data=st.data())
def test_rendering_twice_changes_nothing_in_whatever_order_the_items_stand(device, data):
    spec = data.draw(specs(device))
    live = created(device, spec, secret="key")
    assert len(set(names(pod(live).volumes))) == len(pod(live).volumes)
    for each in (live, reordered(live, reversed)):
        assert after(each, device, spec, secret="key") == each


@pytest.mark.parametrize("device", ADAPTERS)
@settings(max_examples=50)
@given(data=st.data())
def test_going_from_one_spec_to_another_is_like_creating_the_second(device, data):
    first, second = data.draw(specs(device)), data.draw(specs(device))
    changed = after(created(device, first), device, second)
    assert reordered(changed, by_name) == reordered(created(device, second), by_name)


@pytest.mark.parametrize("device", ["dsa", "iaa"])
def test_a_provisioning_config_comes_and_goes_beside_an_init_image(device):
    plain, volume = {"initImage": IDXD_INIT}, f"intel-{device}-config-volume"
    added = after(created(device, plain), device, {**plain, "provisioningConfig": "queues"})
    assert volume == pod(added).volumes[-1].name == pod(added).init_containers[0].volume_mounts[-1].name
    assert after(added, device, plain) == created(device, plain)


def test_the_init_container_follows_its_image():
    changed = after(created("sgx", {"initImage": "a:1.0.0"}), "sgx", {"initImage": "a:2.0.0"})
    assert [each.image for each in pod(changed).init_containers] == ["a:2.0.0"]


def test_qat_drivers_change_the_arguments_and_the_device_ids():
    live = created("qat", {"initImage": QAT_INIT, "kernelVfDrivers": ["c6xxvf"]})
    spec = pod(after(live, "qat", {"initImage": QAT_INIT, "kernelVfDrivers": ["6xxxvf", "dh895xccvf"]}))
    assert "6xxxvf,dh895xccvf" in spec.containers[0].args
    assert spec.init_containers[0].env[0].value == "4948 0434 0435"


def test_the_volume_of_an_init_container_goes_with_it():
    live = created("gpu", {"initImage": "a:1.0.0"})
    assert "nfd-sources" in names(pod(live).volumes)
    assert after(live, "gpu") == created("gpu")


def test_a_pull_secret_that_is_configured_later_joins_the_others():
    live = edited(created("npu"), image_pull_secrets=(LocalReference(name="theirs"),))
    assert names(pod(after(live, "npu", secret="ours")).image_pull_secrets) == ["theirs", "ours"]


def test_what_is_forced_comes_back():
    wanted = created("qat")
    live = with_container(
        wanted,
        image="other:1",
        args=("-extra",),
        env=(EnvVar(name="NODE_NAME", value="a"), EnvVar(name="NODE_NAME", value="b")),
        volume_mounts=(),
        security_context=SecurityContext(privileged=True),
    )
    live = edited(
        with_metadata(live, labels={}),
        volumes=(Volume(name="devdir", empty_dir=EmptyDir()),),
        node_selector={"stray": "1"},
        tolerations=(Toleration(operator="Exists"),),
        automount_service_account_token=True,
    )
    assert after(live, "qat") == wanted


def test_tuning_and_other_peoples_additions_stay():
    wanted = created("gpu")
    (container,) = pod(wanted).containers
    theirs = Container(name="theirs", image="theirs:1", args=("-x",))
    tuned = replace(
        container,
        resources=Resources(limits={"memory": "1Gi"}),
        image_pull_policy="Always",
        termination_message_path="/elsewhere",
        env=(EnvVar(name="EXTRA", value="1"), *container.env),
        volume_mounts=(VolumeMount(name="extra", mount_path="/extra"), *container.volume_mounts),
    )
    live = edited(
        with_metadata(wanted, labels={**wanted.metadata.labels, "team": "a"}, annotations={"note": "b"}),
        containers=(theirs, tuned),
        init_containers=(replace(theirs, name="their-init"),),
        volumes=(Volume(name="extra", empty_dir=EmptyDir()), *pod(wanted).volumes),
        priority_class_name="system-node-critical",
        service_account_name="theirs",
        service_account="theirs",
        automount_service_account_token=True,
    )
    live = replace(live, spec=replace(live.spec, update_strategy=UpdateStrategy(type="OnDelete")))
    assert after(live, "gpu") == live


def test_a_volume_stays_while_someone_elses_container_mounts_it():
    live = created("dsa", {"initImage": IDXD_INIT})
    sidecar = Container(name="sidecar", volume_mounts=(VolumeMount(name="scratch", mount_path="/s"),))
    spec = pod(after(edited(live, containers=(*pod(live).containers, sidecar)), "dsa"))
    assert names(spec.volumes) == [*names(pod(created("dsa")).volumes), "scratch"]


def test_a_mount_of_our_path_under_another_name_gives_way():
    live = with_container(created("gpu"), volume_mounts=(VolumeMount(name="sysfs", mount_path="/sys/class/drm"),))
    assert after(live, "gpu") == created("gpu")
