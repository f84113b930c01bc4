"""The objects of a pool that has a claim template, and how to read a mounter or a Job back."""

from __future__ import annotations

from typing import NamedTuple

from api import LabelSelector, ObjectMeta, replace
from api.hostpath import StoragePool, clean_path
from api.openshift import REQUIRED_SCC
from api.pods import (
    ClaimSource,
    Container,
    EnvVar,
    Exec,
    HostPath,
    PodSpec,
    PodTemplate,
    Probe,
    Resources,
    SecurityContext,
    TemplateMeta,
    Volume,
    VolumeDevice,
    VolumeMount,
)
from api.scheduling import HOSTNAME_LABEL, NodeRequirement, on_nodes
from api.storage import ClaimSpec, PersistentVolumeClaim, StorageClass
from api.workloads import Deployment, DeploymentSpec, Job, JobSpec, RollingUpdate, UpdateStrategy
from controllers.hostpath import names
from controllers.hostpath.install import Install
from controllers.hostpath.names import short

NODE_ANNOTATION = f"{names.DRIVER}/node"
"""The affinity holds the Node's hostname label, which need not be its name."""

_HOST = "/host"
_TARGET_FLAG = "--mountPath"


class Site(NamedTuple):
    """One pool on one node."""

    pool: str
    node: str

    @property
    def name(self) -> str:
        """Of its mounter and, unless the pool is shared, of its claim."""
        return short("hpp-pool", f"{self.pool}-{self.node}")

    @property
    def job_name(self) -> str:
        return short("cleanup-pool", f"{self.pool}-{self.node}")


def claim_name(pool: StoragePool, node: str) -> str:
    return Site(pool.name, "shared" if pool.shared else node).name


def mount_target(pool: StoragePool) -> str:
    return clean_path(f"{pool.path}/csi")


def claim(install: Install, pool: StoragePool, name: str) -> PersistentVolumeClaim:
    """It has no owner, so that the data outlives the resource."""
    metadata = install.metadata(PersistentVolumeClaim, name, {names.POOL_LABEL: pool.name + names.POOL_SUFFIX})
    return PersistentVolumeClaim(metadata=metadata, spec=pool.pvc_template or ClaimSpec())


def overlay_class(pool: StoragePool) -> StorageClass:
    return StorageClass(
        metadata=ObjectMeta(name=pool.overlay_class_name or "hpp-overlay"),
        provisioner=names.DRIVER,
        parameters={"storagePool": pool.name, "overlayCSI": "true"},
        reclaim_policy="Delete",
        volume_binding_mode="Immediate",
    )


def mounter(install: Install, pool: StoragePool, node: str, hostname: str) -> Deployment:
    value = pool.name + names.POOL_SUFFIX
    labels = {names.POOL_LABEL: value, names.MOUNTER_LABEL: value}
    metadata = install.metadata(Deployment, Site(pool.name, node).name, labels, owned=True)
    data = Volume(name="data", persistent_volume_claim=ClaimSource(claim_name=claim_name(pool, node)))
    pod = _pod(install, hostname, _mounting_container(install, pool), data)
    return Deployment(
        metadata=replace(metadata, annotations={NODE_ANNOTATION: node}),
        spec=DeploymentSpec(
            selector=LabelSelector(match_labels={names.MOUNTER_LABEL: value}),
            template=PodTemplate(
                metadata=TemplateMeta(labels=metadata.labels, annotations={REQUIRED_SCC: names.CSI}), spec=pod
            ),
            strategy=UpdateStrategy(rolling_update=RollingUpdate(max_unavailable=1, max_surge=2)),
        ),
    )


def cleanup_job(install: Install, retired: Deployment, site: Site, target: str, hostname: str) -> Job:
    """It has no owner, since it must run while the resource is being deleted."""
    metadata = install.metadata(Job, site.job_name)
    pod = _pod(install, hostname, _container(install, target, "--unmount"))
    # Dropping a toleration is one way to take the driver off a node, and the Job still has to get there.
    former = (each for each in retired.spec.template.spec.tolerations if each not in pod.tolerations)
    pod = replace(pod, tolerations=(*pod.tolerations, *former), restart_policy="OnFailure")
    return Job(
        metadata=replace(metadata, annotations={NODE_ANNOTATION: site.node}),
        spec=JobSpec(template=PodTemplate(metadata=TemplateMeta(labels=metadata.labels), spec=pod)),
    )


def pool_of(deployment: Deployment) -> str:
    """Empty if it is no mounter. The selector is asked first because nobody can have edited it."""
    value = deployment.spec.selector.match_labels.get(names.MOUNTER_LABEL)
    return (value or deployment.metadata.labels.get(names.MOUNTER_LABEL, "")).removesuffix(names.POOL_SUFFIX)


def node_of(obj: Deployment | Job) -> str:
    """Empty if it does not say. The original's have no annotation, and the Node's name in their affinity."""
    if node := obj.metadata.annotations.get(NODE_ANNOTATION):
        return node
    affinity = obj.spec.template.spec.affinity
    nodes = affinity.node_affinity if affinity else None
    required = nodes.required_during_scheduling_ignored_during_execution if nodes else None
    tests = (test for term in (required.node_selector_terms if required else ()) for test in term.match_expressions)
    return next((test.values[0] for test in tests if test.key == HOSTNAME_LABEL and test.values), "")


def target_of(obj: Deployment | Job) -> str:
    """The path on the host that it mounts or unmounts. Empty if it does not say."""
    for container in obj.spec.template.spec.containers:
        words = container.command + container.args
        if _TARGET_FLAG in words[:-1]:
            return clean_path(words[words.index(_TARGET_FLAG) + 1].replace("$$", "$"))
    return ""


def _literal(text: str) -> str:
    """The kubelet expands `$(NAME)` in a command or a variable, and reads `$$` as `$`."""
    return text.replace("$", "$$")


def _command(target: str, *flags: str) -> tuple[str, ...]:
    return ("watchbill", "hostpath", "mount", *flags, _TARGET_FLAG, target, "--hostPath", _HOST)


def _container(install: Install, target: str, *flags: str) -> Container:
    image = install.settings.mounter_image
    return Container(
        name="mounter",
        image=image,
        image_pull_policy=install.pull_policy(image),
        command=_command(_literal(target), *flags),
        resources=Resources(requests={"cpu": "10m", "memory": "100Mi"}),
        volume_mounts=(VolumeMount(name="host-root", mount_path=_HOST, mount_propagation="Bidirectional"),),
        security_context=SecurityContext(privileged=True, run_as_user=0),
    )


def _mounting_container(install: Install, pool: StoragePool) -> Container:
    block = pool.pvc_template is not None and pool.pvc_template.volume_mode == "Block"
    source, target, root = "/dev/data" if block else "/source", mount_target(pool), install.settings.kubelet_root
    container = _container(install, target, "--storagePoolPath", source)
    check = Exec(command=(*container.command, "--check"))
    return replace(
        container,
        env=() if root == names.KUBELET_ROOT else (EnvVar(name="KUBELET_ROOT_DIR", value=_literal(root)),),
        volume_mounts=container.volume_mounts + (() if block else (VolumeMount(name="data", mount_path=source),)),
        volume_devices=(VolumeDevice(name="data", device_path=source),) if block else (),
        # Each check starts Python, which takes 0.2 s of the CPU that we request. On a busy node that is a long time.
        readiness_probe=Probe(exec=check, period_seconds=30, timeout_seconds=60),
    )


def _pod(install: Install, hostname: str, container: Container, *volumes: Volume) -> PodSpec:
    return PodSpec(
        containers=(container,),
        volumes=(*volumes, Volume(name="host-root", host_path=HostPath(path="/", type="Directory"))),
        service_account_name=names.CSI_ACCOUNT,
        service_account=names.CSI_ACCOUNT,
        affinity=on_nodes(NodeRequirement(key=HOSTNAME_LABEL, operator="In", values=(hostname,))),
        tolerations=install.spec.workload.tolerations,
    )
