"""The chart's values. One tree gives values.yaml and its schema, so that they cannot disagree."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeAlias

from api.gates import CLUSTER_GATES, WORK_GATES, Gates
from api.machinery.model import Json
from api.machinery.times import format_duration
from controllers.deviceplugin.kinds import ADAPTERS
from controllers.hubcertificates import settings as certificates
from controllers.managedcluster.settings import Settings
from manager.plan.values import value_name
from manager.plugin.plugin import Plugin
from manager.plugin.settings import declared_settings

GATES = {"managedcluster": CLUSTER_GATES, "workreplicaset": WORK_GATES}


@dataclass(frozen=True)
class Value:
    """One chart value. `shape` is its JSON schema. A controller's setting also has its flag or variable."""

    default: object
    shape: Json
    help: str = ""
    flag: str = ""
    env: str = ""
    between: tuple[timedelta, timedelta] | None = None
    """The range of a duration. A schema cannot state it, so templates/checks.yaml enforces it."""


Tree: TypeAlias = Mapping[str, "Value | Tree"]


def _matching(pattern: str) -> Json:
    return {"type": "string", "pattern": f"^({pattern})$"}


def _with_names(pattern: str) -> Json:
    """Text that has the names of objects or groups between its slashes. None may be longer than 253 characters."""
    return {**_matching(pattern), "not": {"pattern": "[^/]{254}"}}


def _list_of(item: Json) -> Json:
    return {"type": "array", "items": item}


def _record(properties: Json, *required: str) -> Json:
    return {"type": "object", "additionalProperties": False, "required": list(required), "properties": properties}


_LABEL = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_NAME = f"{_LABEL}(\\.{_LABEL})*"
_TEXT, _SWITCH, _OBJECT = {"type": "string"}, {"type": "boolean"}, {"type": "object"}
_ITEM = _matching("[^,]+")  # The items of a flag are separated by commas.
_NAMESPACE = _matching(f"|{_LABEL}")
_DURATION = _matching("([0-9]+(\\.[0-9]+)?(ms|s|m|h))+")
_TEXTS = {**_OBJECT, "additionalProperties": _TEXT}
_OBJECTS = _list_of(_OBJECT)
_WORD = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LABEL_VALUE = _matching(f"|{_WORD}")
_LABELS = {**_OBJECT, "additionalProperties": _LABEL_VALUE, "propertyNames": _with_names(f"({_NAME}/)?{_WORD}")}
_PERCENTAGE = _matching("(100|[0-9]{1,2})%")
_SHAPES: dict[type, Json] = {
    str: _TEXT,
    bool: _SWITCH,
    int: {"type": "integer"},
    tuple: _list_of(_ITEM),
    dict: {**_OBJECT, "additionalProperties": _matching("[^,]*"), "propertyNames": _matching("[^,=]+")},
}
# The default and the shape of the settings for which the field's own will not do.
_SPECIAL: dict[str, tuple[object, Json]] = {
    "--devices": ([], {**_list_of({"enum": list(ADAPTERS)}), "uniqueItems": True}),
    "HUBCERTIFICATES_LIFETIME": (f"{certificates.Settings().lifetime.days * 24}h", _DURATION),
    "--mass-silence-share": (f"{Settings().mass_silence_share}%", _PERCENTAGE),
    "--mass-silence-hold": (format_duration(Settings().mass_silence_hold), _DURATION),
    "--gc-resource-list": (
        [f"{kind.api.api_version}/{kind.api.plural}" for kind in Settings().swept_kinds],
        _list_of(_with_names(f"({_NAME}/{_LABEL}|/?v1)/{_LABEL}")),
    ),
}
_ANY_DURATION = timedelta(), timedelta(days=292 * 365)  # As in Go, whose limit the manager has too.
_RANGES = {"HUBCERTIFICATES_LIFETIME": (certificates.SHORTEST_LIFETIME, certificates.LONGEST_LIFETIME)}
_OVERRIDES = {
    "hubcertificates": {
        "enabled": Value(
            "auto",
            {"enum": [True, False, "auto"]},
            "`auto` is on if Helm finds the hub's certificates, and managedcluster, placement or workreplicaset is on.",
        ),
        "namespace": Value(
            certificates.USUAL_NAMESPACE,
            _matching(_LABEL),
            "HUBCERTIFICATES_NAMESPACE: The namespace of the hub's webhooks.",
            env="HUBCERTIFICATES_NAMESPACE",
        ),
    }
}

_WHY_OFF = {"remediation": "Off by default, because it reboots nodes."}
# The shapes of the settings of which the manager would refuse some values of the field's type.
_NARROWED: dict[str, Json] = {
    "--labels": _LABELS,
    "--max-removal": _PERCENTAGE,
    "DEVICEPLUGIN_SECRET": _with_names(f"|{_NAME}"),
    "INSTALLER_PART_OF_LABEL": _LABEL_VALUE,
    "INSTALLER_VERSION_LABEL": _LABEL_VALUE,
    "KUBELET_ROOT_DIR": _matching("|/.*"),
    "MONITORING_NAMESPACE": _NAMESPACE,
    "RUNBOOK_URL_TEMPLATE": {**_matching("|.*%s.*"), "not": {"pattern": "%s.*%s"}},
}


def controller_values(name: str, plugin: Plugin) -> dict[str, Value]:
    """The values of one controller: its switch and its settings."""
    values = {"enabled": Value(not plugin.opt_in, _SWITCH, _WHY_OFF.get(name, ""))}
    defaults = plugin.settings()
    for field, setting in declared_settings(plugin.settings):
        flag, default = setting.flags[0] if setting.flags else "", getattr(defaults, field)
        if flag == "--feature-gates":
            values["featureGates"] = _gates(GATES[name])
            continue
        spelling = flag or setting.env
        between = _RANGES.get(spelling, _ANY_DURATION) if isinstance(default, timedelta) else None
        default, shape = _SPECIAL.get(spelling) or (default, _NARROWED.get(spelling) or _SHAPES[type(default)])
        key = value_name(name, setting)
        text = "Where its own objects go. By default the release's." if key == "namespace" else setting.help
        text = f"{spelling}: {' '.join(text.split())}"
        values[key] = Value(default, _NAMESPACE if key == "namespace" else shape, text, flag, setting.env, between)
    return values | _OVERRIDES.get(name, {})


def _gates(fields: Mapping[str, str]) -> Value:
    """Several controllers share the flag, and each has its own gates under its values."""
    defaults = {gate: getattr(Gates(), field) for gate, field in fields.items()}
    return Value(defaults, _record(dict.fromkeys(fields, _SWITCH), *fields), "--feature-gates", "--feature-gates")


def manager_values(controllers: Tree) -> Tree:
    """All values, around those of the controllers."""
    resources = {"requests": {"cpu": "100m", "memory": "192Mi"}, "limits": {"memory": "1Gi"}}
    spread = {"kubernetes.io/hostname": "ScheduleAnyway", "topology.kubernetes.io/zone": "ScheduleAnyway"}
    to_api_server = [{"ports": [{"protocol": "TCP", "port": port} for port in (443, 6443)]}]
    to_dns = [{"ports": [{"protocol": protocol, "port": 53} for protocol in ("UDP", "TCP")]}]
    return {
        "image": {
            "repository": Value("watchbill", _matching("[^\\s@]+"), "The mounters and the agents run from it too."),
            "tag": Value("", _matching("[\\w.-]*"), "By default the chart's version."),
            "digest": Value("", _matching("|sha256:[0-9a-f]{64}")),
            "pullPolicy": Value("IfNotPresent", {"enum": ["Always", "IfNotPresent", "Never"]}),
        },
        "imagePullSecrets": Value([], _list_of(_record({"name": _TEXT}, "name")), "Also for the remediation agents."),
        "controllers": controllers,
        "crds": {"enabled": Value(True, _SWITCH, "False leaves the CRDs out, for a cluster that gets them otherwise.")},
        "takeOver": Value(
            False, _SWITCH, "Take over the CRDs and accounts that are there already. Needs helm's --take-ownership."
        ),
        "waitForUpstream": Value(True, _SWITCH, "A controller waits while its upstream operator holds its Lease."),
        "replicas": Value(2, {"type": "integer", "minimum": 0}, "One leads, and the others keep their caches warm."),
        "leaderElection": {
            "extraLeases": Value(
                [],
                _list_of(_with_names(f"({_LABEL}/)?{_NAME}")),
                "[NAMESPACE/]NAME of Leases to hold as well, such as those of the upstream operators.",
            ),
            "leaseDuration": Value("15s", _DURATION),
            "renewDeadline": Value("10s", _DURATION),
            "retryPeriod": Value("2s", _DURATION),
        },
        "log": {
            "level": Value("info", {"enum": ["debug", "info", "warning", "error"]}),
            "format": Value("json", {"enum": ["json", "console"]}),
        },
        "resources": Value(resources, _record({"requests": _OBJECT, "limits": _OBJECT})),
        "spread": Value(
            spread,
            {**_OBJECT, "additionalProperties": {"enum": ["ScheduleAnyway", "DoNotSchedule"]}},
            "The node labels over which the replicas are spread. DoNotSchedule makes that a requirement.",
        ),
        "podDisruptionBudget": {"enabled": Value(True, _SWITCH)},
        "flowSchema": {
            "enabled": Value(True, _SWITCH, "Keeps the Lease from waiting behind the manager's own writes."),
            "priorityLevel": Value("leader-election", _with_names(_NAME)),
        },
        "affinity": Value({}, _record(dict.fromkeys(("nodeAffinity", "podAffinity", "podAntiAffinity"), _OBJECT))),
        "nodeSelector": Value({}, _TEXTS),
        "tolerations": Value([], _OBJECTS),
        "priorityClassName": Value("", _TEXT),
        "commonLabels": Value({}, _LABELS, "For every object of the chart, and the manager's Pods."),
        "serviceAccount": {"annotations": Value({}, _TEXTS, "For the manager's account.")},
        "podLabels": Value({}, _TEXTS),
        "podAnnotations": Value({}, _TEXTS),
        "extraArgs": Value([], _list_of(_TEXT), "Further flags of `watchbill run`. The roles do not follow them."),
        "extraEnv": Value(
            [],
            _list_of(_record({"name": _TEXT, "value": _TEXT, "valueFrom": _OBJECT}, "name")),
            "Further variables, as in a container's `env`: a proxy, or the device plugins' NAME_SHA pins.",
        ),
        "metrics": {
            "port": Value(8080, {"type": "integer", "minimum": 1024, "maximum": 65535, "not": {"const": 8081}}),
            "secure": Value(False, _SWITCH, "TLS, and a token that is bound to the ClusterRole NAME-metrics-reader."),
            "certificateSecret": Value(
                "", _with_names(f"|{_NAME}"), "A TLS Secret. Else a certificate is self-signed."
            ),
        },
        "serviceMonitor": {
            "enabled": Value(
                "auto",
                {"enum": [True, False, "auto"]},
                "`auto` makes one for our alerts: with prometheusRule, and with hostpath if the cluster has the kind.",
            ),
            "labels": Value({}, _TEXTS, "Those by which your Prometheus selects."),
            "interval": Value("30s", _matching("([0-9]+(ms|s|m|h))+")),
            "tlsConfig": Value({}, _OBJECT, "With metrics.secure. By default the certificate is not verified."),
            "authorization": Value({}, _OBJECT, "With metrics.secure. By default Prometheus sends its own token."),
        },
        "prometheusRule": {
            "enabled": Value(False, _SWITCH),
            "labels": Value({}, _TEXTS),
            "runbookUrl": Value(
                "docs/runbooks.md",
                _matching("[^#{}\\s]+"),  # Prometheus would take braces for a template.
                "The address of your copy of this page. Each alert's runbook_url is that, with the alert's anchor.",
            ),
        },
        "dashboard": {
            "enabled": Value(False, _SWITCH, "A ConfigMap for Grafana's sidecar."),
            "namespace": Value("", _NAMESPACE),
            "labels": Value({"grafana_dashboard": "1"}, _TEXTS),
        },
        "networkPolicy": {
            "enabled": Value(
                False, _SWITCH, "One each for the manager, the hostpath driver's metrics and the remediation agents."
            ),
            "metricsFrom": Value([], _OBJECTS, "The peers that may scrape. By default anyone."),
            "egress": Value([*to_api_server, *to_dns], _OBJECTS, "The manager needs the API server, and at most DNS."),
        },
    }


def schema(values: Tree) -> Json:
    """The JSON schema of the values. Helm adds `global` when the chart is a dependency of another."""
    closed = _schema(values)
    return {**closed, "properties": {**closed["properties"], "global": _OBJECT}}


def _schema(node: Value | Tree) -> Json:
    """Every key is required: `null` removes one, and the roles and the program would then assume different defaults."""
    if isinstance(node, Value):
        return {"description": node.help, **node.shape} if node.help else node.shape
    return _record({key: _schema(child) for key, child in node.items()}, *node)


def as_values_file(values: Tree) -> str:
    return "".join(f"{line}\n" for key, node in values.items() for line in ("", *_lines(key, node, "")))


def _lines(key: str, node: Value | Tree, indent: str) -> Iterator[str]:
    if isinstance(node, Value):
        yield from textwrap.wrap(node.help, 120, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")
        if isinstance(node.default, list) and node.default:
            yield f"{indent}{key}:"
            yield from (f"{indent}  - {json.dumps(item)}" for item in node.default)
        else:
            yield f"{indent}{key}: {json.dumps(node.default)}"
    else:
        yield f"{indent}{key}:"
        for name, child in node.items():
            yield from _lines(name, child, f"{indent}  ")
