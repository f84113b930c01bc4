"""Publishes each Banner's text as a ConfigMap, until the Banner expires."""

from datetime import datetime

from api import ConditionStatus, Key, Model, Resource, child_of
from api.core import ConfigMap
from manager import Controller, NotOurs, Plugin, Requeue, Setup

OURS = {"app.kubernetes.io/managed-by": "banner"}


class BannerSpec(Model):
    text: str
    expires_at: datetime | None = None


class Banner(Resource, api_version="example.test/v1", plural="banners"):
    """A line of text for a status page."""

    spec: BannerSpec
    status: ConditionStatus = ConditionStatus()


def page_for(banner: Banner) -> ConfigMap:
    """The name is fixed, so a repeated run cannot make a second page."""
    return ConfigMap(metadata=child_of(banner, f"{banner.name}-page", labels=OURS), data={"text": banner.spec.text})


class BannerReconciler:
    def __init__(self, setup: Setup) -> None:
        self._client, self._clock = setup.client, setup.clock
        self._banners = setup.reconciles(Banner)
        self._pages = setup.owns(ConfigMap, labels=OURS)

    async def reconcile(self, key: Key) -> Requeue | None:
        banner = self._banners.get(key)
        if banner is None or banner.deleting:
            return None  # The garbage collector removes the page.
        expiry, now = banner.spec.expires_at, self._clock.now()
        if expiry and expiry <= now:
            await self._pages.ensure_absent(page_for(banner).key)
            await self._client.set_condition(banner, "Shown", False, reason="Expired")
            return None
        try:
            await self._pages.ensure(page_for(banner))
        except NotOurs as error:  # Someone else's ConfigMap has the name. Raising has the key tried again.
            await self._client.set_condition(banner, "Shown", False, reason="NameTaken", message=str(error))
            raise
        await self._client.set_condition(banner, "Shown", True, reason="Published")
        return Requeue(after=expiry - now) if expiry else None


plugin = Plugin(controllers=[Controller("banner", BannerReconciler)], crds=[Banner])
