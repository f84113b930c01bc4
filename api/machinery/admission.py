"""ValidatingAdmissionPolicies: the checks that need the user, the old object or the authorizer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from api.machinery.crd import validation
from api.machinery.model import Json, Resource
from api.machinery.schema import Rule

_API_VERSION = "admissionregistration.k8s.io/v1"


@dataclass(frozen=True, kw_only=True)
class Policy:
    """Rules on writes to the main resource of some kinds. A write is denied if one is false or cannot be judged.

    `variables` are named expressions, which rules and later variables read as `variables.NAME`.
    """

    name: str
    kinds: Sequence[type[Resource]]
    rules: Sequence[Rule]
    variables: Mapping[str, str] = field(default_factory=dict)
    operations: Sequence[str] = ("CREATE", "UPDATE")

    def manifests(self) -> list[Json]:
        """The policy, and the binding that enforces it."""
        matches = [
            {
                "apiGroups": [kind.api.group],
                "apiVersions": [kind.api.version],
                "resources": [kind.api.plural],
                "operations": list(self.operations),
            }
            for kind in self.kinds
        ]
        policy: Json = {"failurePolicy": "Fail", "matchConstraints": {"resourceRules": matches}}
        if self.variables:
            policy["variables"] = [{"name": name, "expression": text} for name, text in self.variables.items()]
        policy["validations"] = [validation(rule, "expression") for rule in self.rules]
        binding = {"policyName": self.name, "validationActions": ["Deny"]}
        return [
            {"apiVersion": _API_VERSION, "kind": kind, "metadata": {"name": self.name}, "spec": spec}
            for kind, spec in (("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding))
        ]
