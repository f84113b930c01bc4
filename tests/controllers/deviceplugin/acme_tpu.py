"""A ninth kind, written as another package would: with public names alone."""

from typing import Annotated

from api.deviceplugin import DevicePlugin, DevicePluginSpec, served_as
from api.pluginimages import image_field
from controllers.deviceplugin import Adapter, PluginSettings, SharedAccount, controllers_for, flag, host
from manager import Plugin


class TpuSpec(DevicePluginSpec):
    image: Annotated[str, image_field("acme-tpu-plugin", default_from="example.test", floor="1.2.0")] = ""
    label_nodes: bool = False


class TpuDevicePlugin(DevicePlugin, **served_as("tpudeviceplugins", TpuSpec, "example.test/v1")):
    spec: TpuSpec = TpuSpec()


TPU = Adapter(
    kind=TpuDevicePlugin,
    vendor="acme",
    device="tpu",
    args=lambda tpu: flag("-label-nodes", tpu.spec.label_nodes),
    mounts=[host("devfs", "/dev/tpu", read_only=True), host("kubeletsockets", "/var/lib/kubelet/device-plugins")],
    account=SharedAccount(
        name="tpu", binding="tpu", cluster_role="labeller", needed_by=lambda tpu: tpu.spec.label_nodes
    ),
)

plugin = Plugin(controllers=controllers_for(TPU), settings=PluginSettings, crds=[TpuDevicePlugin])
