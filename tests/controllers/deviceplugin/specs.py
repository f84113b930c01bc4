"""Resources of any kind, and the DaemonSets that they lead to, with no cluster."""

import msgspec
from hypothesis import strategies as st

from api import replace
from api.machinery.crd import crd
from controllers.deviceplugin.decide.daemonset import daemon_set_for, updated
from controllers.deviceplugin.decide.images import Images
from controllers.deviceplugin.kinds import ADAPTERS

DIGEST = "@sha256:" + "0123456789abcdef" * 4
IDXD_INIT = "intel/intel-idxd-config-initcontainer:0.36.0"
QAT_INIT = "intel/intel-qat-initcontainer:0.36.0"


def resource(device, spec=None, **fields):
    document = {"metadata": {"name": "a", "uid": "uid-a"}, "spec": spec or {}, **fields}
    return msgspec.convert(document, ADAPTERS[device].kind)


def created(device, spec=None, *, secret=""):
    plugin = resource(device, spec)
    plugin = replace(plugin, spec=replace(plugin.spec, **Images(type(plugin.spec), {}).resolve(plugin.spec)))
    return daemon_set_for(ADAPTERS[device], plugin, namespace="default", pull_secret=secret)


def after(live, device, spec=None, *, secret=""):
    """What `live` becomes under this spec."""
    return updated(ADAPTERS[device], resource(device, spec), live, created(device, spec, secret=secret))


def pod(daemon_set):
    return daemon_set.spec.template.spec


def edited(daemon_set, **changes):
    template = replace(daemon_set.spec.template, spec=replace(pod(daemon_set), **changes))
    return replace(daemon_set, spec=replace(daemon_set.spec, template=template))


def names(items):
    return [item.name for item in items]


_TOLERATIONS = [
    {"operator": "Exists"},
    {"key": "gpu", "value": "yes", "effect": "NoSchedule"},
    {"key": "gpu", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0},
]
_IMAGES = st.sampled_from(["", "a/b:0.9.0", "localhost:5000/b:1.0.0", "b" + DIGEST])
_BY_NAME = {
    "image": _IMAGES,
    "initImage": _IMAGES,
    "nodeSelector": st.dictionaries(st.sampled_from(["rack", "kubernetes.io/arch"]), st.sampled_from(["a", "arm64"])),
    "tolerations": st.lists(st.sampled_from(_TOLERATIONS), max_size=3),
}


def _values(schema):
    if "enum" in schema:
        return st.sampled_from(schema["enum"])
    if schema["type"] == "array":
        return st.lists(_values(schema["items"]), max_size=3)
    if schema["type"] == "integer":
        return st.integers(schema["minimum"], 200)
    return st.booleans() if schema["type"] == "boolean" else st.sampled_from(["", "one", "two"])


def specs(device):
    """Every field of the CRD, in any combination: Intel's own CRDs would store them all."""
    root = crd(ADAPTERS[device].kind)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    fields = root["properties"]["spec"]["properties"]
    return st.fixed_dictionaries(
        {}, optional={name: _BY_NAME[name] if name in _BY_NAME else _values(schema) for name, schema in fields.items()}
    )
