"""What differs between the driver's versions, from v0.22 on."""

from __future__ import annotations

from typing import NamedTuple

from semver import Version


class Release(NamedTuple):
    network_label: bool = True
    """From v0.24, the legacy provisioner's Pods have a label for KubeVirt's NetworkPolicies."""
    pool_options: bool = True
    """From v0.25, the driver knows shared pools and snapshot providers."""
    metrics_tls: bool = True
    """From v0.25.1, the driver serves metrics over TLS. An older one exits on `--metrics-tls-version`."""
    misdeclared_port: bool = False
    """KubeVirt's operator v0.25.1 declares the metrics port 8080, although its driver listens on 8443."""

    @classmethod
    def of(cls, version: str) -> Release:
        """A tag that is no version, such as `latest`, counts as the newest."""
        try:
            number = Version.parse(version.removeprefix("v"), optional_minor_and_patch=True).finalize_version()
        except ValueError:
            return cls()
        return cls(
            network_label=number >= "0.24.0",
            pool_options=number >= "0.25.0",
            metrics_tls=number >= "0.25.1",
            misdeclared_port=str(number) == "0.25.1",
        )

    @property
    def metrics_port(self) -> int:
        return 8443 if self.metrics_tls else 8080
