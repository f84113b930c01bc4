"""Runs the real helm."""

import json
import os
import subprocess
import tempfile

import yaml

from charts.generator.files import CHART
from manager.sandbox.programs import from_conda_forge

CONTROLLERS = tuple(json.loads((CHART / "generated/controllers.json").read_text()))


class HelmError(Exception):
    pass


def folder_of_helm(major=4):
    return from_conda_forge([f"kubernetes-helm={major}"])


def helm(*arguments, values=None, kubeconfig=os.devnull, major=4):
    program = folder_of_helm(major) / "helm"
    with tempfile.TemporaryDirectory() as home:  # For its discovery cache, and so that no plug-in is found.
        done = subprocess.run(
            [program, *arguments, f"--kubeconfig={kubeconfig}", *(["--values=-"] if values else [])],
            input=json.dumps(values, ensure_ascii=False),
            env={"HOME": home},
            capture_output=True,
            text=True,
        )
    if done.returncode:
        raise HelmError(done.stderr)
    return done.stdout


def render(values=None, *flags, release="watchbill", namespace="home"):
    text = helm("template", release, CHART, f"--namespace={namespace}", *flags, values=values)
    return [obj for obj in yaml.load_all(text, yaml.CSafeLoader) if obj]


def only(*names, **settings):
    """Values that enable these controllers alone. A keyword enables one too, and gives its settings."""
    chosen = {name: {"enabled": name in (*names, *settings), **settings.get(name, {})} for name in CONTROLLERS}
    return {"controllers": chosen}


def of_kind(objects, kind):
    return [obj for obj in objects if obj["kind"] == kind]


def command(objects):
    """The manager's arguments and environment, as the kubelet would pass them."""
    [deployment] = of_kind(objects, "Deployment")
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    env = {each["name"]: each.get("value", "").replace("$$", "$") for each in container["env"]}
    return [arg.replace("$$", "$") for arg in container["args"]], env


def run_as_deployed(sandbox, namespace):
    """Plays the kubelet for the release `watchbill`: one replica, with the Deployment's command line and account."""
    args, env = command([sandbox.admin.get("Deployment", "watchbill", namespace)])
    flags = [arg for arg in args[1:] if not arg.startswith("--metrics-bind-address")]
    replica = sandbox.run_manager(sandbox.kubeconfig(sandbox.token_for("watchbill", namespace)), *flags, env=env)
    replica.user = f"system:serviceaccount:{namespace}:watchbill"
    return replica
