from types import SimpleNamespace

from api import Key, ObjectMeta, replace
from api.cluster import HUB_ACCEPTED
from api.rbac import ClusterRole, RoleBinding, allow
from controllers.managedcluster.rbac import Grant, cluster_of, restore_binding, restore_role
from controllers.managedcluster.status import ACCEPTED, with_finding
from tests.controllers.managedcluster.hub import ROLE, typed
from tests.support.objects import condition
from tests.support.virtual_time import EPOCH


def test_another_hubs_wording_and_order_are_no_difference():
    theirs = typed(status={"conditions": [condition(HUB_ACCEPTED, True, ACCEPTED.reason, message="Theirs")]})
    assert with_finding(theirs.status.conditions, ACCEPTED, EPOCH) == theirs.status.conditions
    role, binding = Grant("a", {}).role(), Grant("a", {}).work_binding()
    shuffled = replace(role, rules=tuple(replace(rule, verbs=rule.verbs[::-1]) for rule in role.rules[::-1]))
    assert restore_role(shuffled, role) == shuffled
    assert restore_binding(swapped := replace(binding, subjects=binding.subjects[::-1]), binding) == swapped
    assert restore_role(replace(role, rules=(*role.rules, allow("get", "", "secrets"))), role) == role


def test_only_the_exact_names_belong_to_a_cluster():
    def owner(name, namespace=""):
        obj = SimpleNamespace(name=name, metadata=ObjectMeta(namespace=namespace))
        obj.api = (RoleBinding if namespace else ClusterRole).api
        return list(cluster_of(obj))

    assert owner(f"{ROLE}a") == owner(f"{ROLE}a:work", "a") == owner(f"{ROLE}a:registration", "a") == [Key("", "a")]
    assert (
        owner("a") == owner(ROLE) == owner(f"{ROLE}a:b") == owner(f"{ROLE}a:work", "b") == owner(f"{ROLE}a", "a") == []
    )
