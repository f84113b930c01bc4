"""The faults. Each is a context in which the users go on, and is counted only once it has struck."""

import json
import random
import signal
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress

from manager.sandbox import wait_for
from manager.sandbox.relay import Cut, Drop, Reply
from tests.chaos.invariants import LEASE

_WATCHED = (
    *("/managedclusters?", "/placements?", "/placementdecisions?", "/manifestworkreplicasets?", "/manifestworks?"),
    *("/gpudeviceplugins?", "/hostpathprovisioners?", "/selfnoderemediations?", "/daemonsets?", "/deployments?"),
    *("/jobs?", "/pods?", "/nodes?", "/rolebindings?"),
)
_EXPIRED = json.dumps({"type": "ERROR", "object": {"kind": "Status", "code": 410, "reason": "Expired"}}).encode()
_THROTTLED = Reply(429, headers={"Retry-After": "1"})
_MOST_TRAPS = 2  # More would all catch one key's retries, and the run would be spent in its back-off.


def _is_renewal(request):
    return request.method == "PUT" and f"/leases/{LEASE}?" in request.path


def _wait_until_steady(read):
    readings = [None]

    def steady():
        readings.append(read())
        return readings[-1] == readings[-2]

    wait_for(steady, interval=0.1)


def _is_write(request):
    return request.method != "GET" and "/events" not in request.path and "/leases" not in request.path


def _is_read(request):
    return request.method == "GET" and not request.is_watch and "/leases" not in request.path


class Faults:
    def __init__(self, sandbox, pair, users, seed):
        self._sandbox, self._pair, self._users = sandbox, pair, users
        self._random = random.Random(f"faults {seed}")
        self._traps, self._lock, self._held_until = [], threading.Lock(), 0
        self.struck = Counter()
        for relay in pair.relays.values():
            relay.intercept = self._spring

    def of_the_network(self, count):
        weights = {
            self._lose_reply: 20,
            self._cut_reply: 6,
            self._reset_write: 10,
            self._fail_write: 10,
            self._throttle_write: 6,
            self._fail_read: 8,
            self._disturb_renewal: 3,
            self._delay_watches: 16,
            self._tear_watch: 10,
            self._expire_watch: 8,
            self._refuse_watch: 5,
            self._reset_everything: 1,
        }
        return self._random.choices(list(weights), list(weights.values()), k=count)

    def of_every_kind(self, count):
        """A few are of the processes, which take seconds each. A short run has no restart of the API server."""
        slow = [self._freeze_leader, self._kill_leader] * (1 + count // 100) + [self._restart_server] * (count // 100)
        faults = slow + self.of_the_network(count - len(slow))
        self._random.shuffle(faults)
        return faults

    def keep_up(self, traps=_MOST_TRAPS):
        """Until no more than this many faults have yet to strike."""

        def few_enough():
            if time.monotonic() > self._held_until:
                for relay in self._pair.relays.values():
                    relay.holding_watches = False
            if len(self._traps) > traps:
                self._users.vandalize()
                self._provoke_read()
            return len(self._traps) <= traps

        wait_for(few_enough, "the manager to make a request that a fault waits for", interval=0.2)

    def end(self):
        self._held_until = 0
        self.keep_up(traps=0)

    def _provoke_read(self):
        """If a fault waits for one. An informer whose watch is reset asks how far the storage is."""
        if any(catches is _is_read for _, catches, _ in list(self._traps)):
            for relay in self._pair.relays.values():
                relay.reset_watches(_WATCHED[0])

    def _spring(self, request):
        with self._lock:
            for trap in self._traps:
                name, catches, verdict = trap
                if catches(request):
                    self._traps.remove(trap)
                    self.struck[name] += 1
                    return verdict
        return None

    @contextmanager
    def _trap(self, name, catches, verdict):
        with self._lock:
            self._traps.append((name, catches, verdict))
        yield

    def _count(self, name):
        with self._lock:
            self.struck[name] += 1

    def _lose_reply(self):
        return self._trap("write landed, reply lost", _is_write, Cut())

    def _cut_reply(self):
        return self._trap("write landed, reply cut", _is_write, Cut(self._random.randint(1, 300)))

    def _reset_write(self):
        return self._trap("write reset", _is_write, Drop())

    def _fail_write(self):
        return self._trap("write got 500", _is_write, Reply(500))

    def _throttle_write(self):
        return self._trap("write got 429", _is_write, _THROTTLED)

    def _fail_read(self):
        verdict = self._random.choice([Cut(self._random.randint(1, 300)), Reply(500), _THROTTLED])
        return self._trap("read cut, or got 429 or 500", _is_read, verdict)

    def _disturb_renewal(self):
        return self._trap("Lease renewal failed", _is_renewal, self._random.choice([Cut(), Drop(), Reply(500)]))

    def _expire_watch(self):
        return self._break_watch("watch got 410", Reply(200, _EXPIRED + b"\n"))

    def _refuse_watch(self):
        return self._break_watch("watch got 429 or 500", self._random.choice([_THROTTLED, Reply(500)]))

    @contextmanager
    def _break_watch(self, name, verdict):
        kind = self._random.choice(_WATCHED)
        with self._trap(name, lambda request: request.is_watch, verdict):
            for relay in self._pair.relays.values():
                relay.reset_watches(kind)
            yield

    @contextmanager
    def _delay_watches(self):
        """Of one kind, so that the caches disagree, or of all. It lasts into the next faults."""
        kind = self._random.choice([*_WATCHED[:5], self._random.choice(_WATCHED), ""])
        self._held_until = time.monotonic() + self._random.uniform(0.3, 1.5)
        for relay in self._pair.relays.values():
            relay.holding_only, relay.holding_watches = kind, True
        self._count("watches delayed")
        yield

    @contextmanager
    def _tear_watch(self):
        relays = self._pair.relays.values()
        for relay in relays:
            relay.tearing = True
        yield
        self._held_until = 0
        wait_for(lambda: self.keep_up() or not all(relay.tearing for relay in relays), "a watch to deliver")
        for relay in relays:
            relay.tearing = False
        self._count("watch cut in mid-line")

    @contextmanager
    def _reset_everything(self):
        yield
        self._random.choice(list(self._pair.relays.values())).reset_connections()
        self._count("all connections reset")

    @contextmanager
    def _kill_leader(self):
        leader = self._pair.leader()
        yield
        leader.process.signal(signal.SIGKILL)
        self._count("leader killed")

    @contextmanager
    def _freeze_leader(self):
        """At the worst moment: its writes have been told to come back in a second, and are due when it wakes."""
        self.end()
        leader = self._pair.leader()
        relay, throttled = self._pair.relays[leader], []
        relay.intercept = lambda request: (throttled.append(request) or _THROTTLED) if _is_write(request) else None
        yield
        with suppress(TimeoutError):  # It may have lost the Lease by itself.
            wait_for(lambda: throttled or self._users.vandalize(), timeout=2, interval=0.1)
        # No fence can stop a write that is frozen between its check and its send, so none may be under way.
        _wait_until_steady(lambda: len(throttled))
        leader.probe()  # Its answer shows that the event loop has come round to the 429.
        leader.process.signal(signal.SIGSTOP)
        relay.intercept = self._spring
        self._pair.leader(among=[self._pair.other(leader)])
        leader.process.signal(signal.SIGCONT)
        self._count("leader frozen")

    @contextmanager
    def _restart_server(self):
        yield
        self._sandbox.apiserver.kill()
        self._sandbox.apiserver.start()
        self._sandbox.wait_until_ready()
        self._count("API server restarted")
