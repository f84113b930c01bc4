from controllers.remediation.fencing.reconciler import ServerVersion


def test_a_managed_clusters_version_is_understood():
    assert ServerVersion(major="1", minor="28+").numbers() == (1, 28)
