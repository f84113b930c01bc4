"""Roles, their bindings, and the reviews that ask the API server who may do what."""

from __future__ import annotations

import msgspec

from api.machinery.model import Model, Resource, share_recent

GROUP = "rbac.authorization.k8s.io"


class PolicyRule(Model):
    api_groups: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    resource_names: tuple[str, ...] = ()
    non_resource_urls: tuple[str, ...] = msgspec.field(default=(), name="nonResourceURLs")
    verbs: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        share_recent(self, "api_groups", "resources", "verbs")


def allow(verbs: str, group: str, resources: str, *names: str) -> PolicyRule:
    """A rule from words separated by spaces: `allow("get list", "apps", "daemonsets deployments")`."""
    return PolicyRule(
        api_groups=(group,), resources=tuple(resources.split()), resource_names=names, verbs=tuple(verbs.split())
    )


class Role(Resource, api_version=f"{GROUP}/v1", plural="roles"):
    rules: tuple[PolicyRule, ...] | None = None


class ClusterRole(Resource, api_version=f"{GROUP}/v1", plural="clusterroles", namespaced=False):
    rules: tuple[PolicyRule, ...] | None = None


class RoleRef(Model):
    api_group: str = GROUP
    kind: str
    name: str

    def __post_init__(self) -> None:
        share_recent(self, "kind", "name")


class Subject(Model):
    """Who is given a role. A ServiceAccount has no `api_group`. For a User or Group it is `GROUP`."""

    api_group: str = ""
    kind: str
    name: str
    namespace: str = ""

    def __post_init__(self) -> None:
        share_recent(self, "api_group", "kind")


class RoleBinding(Resource, api_version=f"{GROUP}/v1", plural="rolebindings"):
    role_ref: RoleRef
    subjects: tuple[Subject, ...] = ()


class ClusterRoleBinding(Resource, api_version=f"{GROUP}/v1", plural="clusterrolebindings", namespaced=False):
    role_ref: RoleRef
    subjects: tuple[Subject, ...] = ()


def binds_another_role(live: RoleBinding | ClusterRoleBinding, desired: RoleBinding | ClusterRoleBinding) -> bool:
    """Whether the roles differ. `roleRef` is immutable, so the binding must then be replaced."""
    return live.role_ref != desired.role_ref


class UserInfo(Model):
    username: str = ""
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: dict[str, tuple[str, ...]] = {}


class TokenReviewSpec(Model):
    token: str = ""


class TokenReviewStatus(Model):
    authenticated: bool = False
    user: UserInfo = UserInfo()


class TokenReview(Resource, api_version="authentication.k8s.io/v1", plural="tokenreviews", namespaced=False):
    spec: TokenReviewSpec
    status: TokenReviewStatus = TokenReviewStatus()


class ResourceAttributes(Model):
    verb: str = ""
    group: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""


class NonResourceAttributes(Model):
    verb: str = ""
    path: str = ""


class SubjectAccessReviewSpec(Model):
    user: str = ""
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: dict[str, tuple[str, ...]] = {}
    resource_attributes: ResourceAttributes | None = None
    non_resource_attributes: NonResourceAttributes | None = None


class SelfSubjectAccessReviewSpec(Model):
    resource_attributes: ResourceAttributes


class SubjectAccessReviewStatus(Model):
    allowed: bool = False
    evaluation_error: str = ""


class SubjectAccessReview(
    Resource, api_version="authorization.k8s.io/v1", plural="subjectaccessreviews", namespaced=False
):
    spec: SubjectAccessReviewSpec
    status: SubjectAccessReviewStatus = SubjectAccessReviewStatus()


class SelfSubjectAccessReview(
    Resource, api_version="authorization.k8s.io/v1", plural="selfsubjectaccessreviews", namespaced=False
):
    spec: SelfSubjectAccessReviewSpec
    status: SubjectAccessReviewStatus = SubjectAccessReviewStatus()
