"""Every generated file of the chart."""

from __future__ import annotations

import json
import tomllib
from datetime import timedelta
from pathlib import Path

from api.machinery.model import Json, Model
from charts.generator.dashboard import dashboard
from charts.generator.roles import accounts, roles_template
from charts.generator.values import GATES, as_values_file, controller_values, manager_values, schema
from manager.plugin.manifests import as_yaml, definition
from manager.plugin.plugin import Plugin, load
from manager.plugin.settings import read_settings

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts" / "watchbill"
_NOTICE = "Written by `make chart`, from charts/generator."


def generated_files() -> dict[str, str]:
    """The text of each generated file, by its path in the chart."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    plugins = load(",".join(project["entry-points"]["watchbill.controllers"]))
    values = manager_values({name: controller_values(name, plugin) for name, plugin in plugins.items()})
    files = {
        "Chart.yaml": f"# {_NOTICE}\n{as_yaml([_chart(project)])}",
        "values.yaml": f"# {_NOTICE}\n{as_values_file(values)}",
        "values.schema.json": _json({"$schema": "http://json-schema.org/draft-07/schema#", **schema(values)}),
        "templates/roles.yaml": f"{{{{- /* {_NOTICE} */}}}}\n{roles_template(plugins)}",
        "generated/controllers.json": _json({name: _declared(name, plugin) for name, plugin in plugins.items()}),
        "generated/dashboard.json": _json(dashboard()),
    }
    for plugin in (each.under(_with_gates(each, *GATES.get(name, ()))) for name, each in plugins.items()):
        files |= {f"generated/crds/{kind.api.resource}.yaml": as_yaml([definition(kind)]) for kind in plugin.crds}
        files |= {f"generated/policies/{each.name}.yaml": as_yaml(each.manifests()) for each in plugin.policies}
    return files


def _chart(project: Json) -> Json:
    return {
        "apiVersion": "v2",
        "name": project["name"],
        "description": project["description"],
        "version": project["version"],
        "appVersion": project["version"],
        "kubeVersion": ">=1.30.0-0",  # For ValidatingAdmissionPolicy.
    }


def _declared(name: str, plugin: Plugin) -> Json:
    """What the templates need to know of a controller."""
    return {
        **_definitions(plugin),
        "gated": {
            gate: _definitions(plugin.under(_with_gates(plugin, gate)))
            for gate in _gates_with_definitions(name, plugin)
        },
        "accounts": accounts(name, plugin),
        "settings": {
            key: {"flag": value.flag, "env": value.env, "default": value.default}
            for key, value in controller_values(name, plugin).items()
            if value.flag or value.env
        },
        "ranges": {
            key: [_duration(limit) for limit in value.between]
            for key, value in controller_values(name, plugin).items()
            if value.between
        },
    }


def _duration(duration: timedelta) -> str:
    """The duration as Go reads it, which knows no days."""
    hours, rest = divmod(duration, timedelta(hours=1))
    return f"{hours}h" if hours and not rest else f"{duration // timedelta(seconds=1)}s"


def _with_gates(plugin: Plugin, *on: str) -> Model:
    return read_settings(plugin.settings, {"--feature-gates": ",".join(f"{gate}=true" for gate in on)}, {})


def _gates_with_definitions(name: str, plugin: Plugin) -> list[str]:
    return [gate for gate in GATES.get(name, ()) if plugin.gated and plugin.gated(_with_gates(plugin, gate))]


def _definitions(plugin: Plugin) -> Json:
    return {"crds": [kind.api.resource for kind in plugin.crds], "policies": [each.name for each in plugin.policies]}


def _json(data: Json) -> str:
    return json.dumps(data, indent=2) + "\n"
