"""One seed, played without faults and then with them.

There are two acts, and each ends at rest. Only the first kills processes, so that a leak has the second to show in.
A short run has just the first.
"""

import shutil
import tempfile
import time
from contextlib import contextmanager, suppress

from api.remediation import Phase
from manager.sandbox import Sandbox, wait_for
from tests.chaos import invariants
from tests.chaos.accidents import Accidents
from tests.chaos.faults import Faults
from tests.chaos.history import History
from tests.chaos.pair import Footprint, Pair
from tests.chaos.state import differences, snapshot
from tests.chaos.surroundings import Surroundings
from tests.chaos.users import Users

_SHORT = 100
_CHANGES_PER_FAULT = 2
_SECONDS_PER_FAULT = 0.15
_QUIET_SECONDS = 2  # Controllers put off some work for a second, to merge it.
_SLACK = Footprint(tasks=5, sockets_and_files=32, mebibytes=10)  # The pool keeps up to 32 idle connections.


class Breach(Exception):
    """The message has a line or a diff for each promise that was broken."""


def run(seed, count, say=print):
    """Returns how many faults of each kind struck. Raises Breach, or TimeoutError if the manager stops working."""
    try:
        return _compare(seed, (count,) if count < _SHORT else (count // 2, count - count // 2), say)
    except Exception as error:
        error.add_note(f"To repeat it: make chaos ARGS='--seed {seed} --faults {count}'")
        raise


def run_accidents(seed, count):
    """Returns how many accidents of each kind happened. Raises like `run`."""
    try:
        with Accidents(seed, _keeping_logs_of_a_failure) as accidents:
            _refuse(accidents.play(count))
    except Exception as error:
        error.add_note(f"To repeat it: make chaos ARGS='--seed {seed} --faults 0 --accidents {count}'")
        raise
    return accidents.struck


def _compare(seed, acts, say):
    with _stage(seed, replicas=1) as stage:
        expected = [stage.play_calmly(length) for length in acts]
    say(f"Without faults: {sum(acts) * _CHANGES_PER_FAULT} changes end in {len(expected[-1])} objects.")
    with _stage(seed, replicas=2) as stage:
        faults, footprints = Faults(stage.sandbox, stage.pair, stage.users, seed), []
        for length, state, draw in zip(acts, expected, (faults.of_every_kind, faults.of_the_network), strict=False):
            stage.play_through(faults, draw(length))
            _refuse([*stage.recover_to(state), *stage.breaches()])
            footprints.append(stage.pair.footprints())
            say(f"After {faults.struck.total()} faults: the same state, at rest. Leader: {footprints[-1]['leader']}.")
        if len(footprints) > 1:
            _refuse(_growth(*footprints))
    return faults.struck


def _refuse(breaches):
    if text := "\n".join(breaches):
        raise Breach(text)


def _growth(before, after):
    for role in before:
        for name, old, new, slack in zip(Footprint._fields, before[role], after[role], _SLACK, strict=True):
            if new > old + slack:
                yield f"the {role}'s {name} grew from {old:g} to {new:g}"


@contextmanager
def _keeping_logs_of_a_failure(sandbox):
    try:
        yield
    except Exception as error:
        folder = tempfile.mkdtemp(prefix="chaos-")
        for log in sandbox.folder.glob("*.log"):
            shutil.copy(log, folder)
        error.add_note(f"The logs are in {folder}.")
        raise


@contextmanager
def _stage(seed, replicas):
    with Sandbox() as sandbox, _keeping_logs_of_a_failure(sandbox), Pair(sandbox) as pair:
        sandbox.install()
        history, users = History(sandbox), Users(sandbox.admin, seed)
        pair.start(replicas)
        with Surroundings(sandbox.admin, pair) as surroundings:
            users.move_in()
            yield _Stage(sandbox, pair, users, surroundings, history)


class _Stage:
    def __init__(self, sandbox, pair, users, surroundings, history):
        self.sandbox, self.pair, self.users = sandbox, pair, users
        self._surroundings, self._history = surroundings, history

    def play_calmly(self, length):
        """Returns the state that it ends in."""
        for _ in range(length * _CHANGES_PER_FAULT):
            self.users.change_something()
        self.users.recover()
        wait_for(self._has_settled, "the run without faults to settle", interval=0.2)
        return snapshot(self.sandbox.admin, self.users.were_away)

    def play_through(self, faults, schedule):
        for fault in schedule:
            with fault():
                for _ in range(_CHANGES_PER_FAULT):
                    self.users.change_something()
            time.sleep(_SECONDS_PER_FAULT)
            faults.keep_up()
        self.users.recover()
        faults.end()

    def recover_to(self, expected):
        """Yields what stands in the way of reaching that state and then writing nothing."""

        def found():
            return list(differences(expected, snapshot(self.sandbox.admin, self.users.were_away)))

        def rests():
            if found():
                return False
            writes = len(self.pair.writes())
            time.sleep(_QUIET_SECONDS)
            return len(self.pair.writes()) == writes and self._has_settled() and not found()

        with suppress(TimeoutError):
            wait_for(rests, interval=0.5)
            return
        yield from found() or [f"the manager does not rest; its last write: {self.pair.writes()[-1]['requestURI']}"]

    def breaches(self):
        audit, changes = self.pair.writes(housekeeping=True), self._history.up_to_now()
        yield from invariants.one_writer_at_a_time(audit)
        yield from invariants.no_deleted_claim(audit)
        yield from invariants.one_work_for_a_set_and_a_cluster(changes)
        yield from invariants.no_gap_in_a_decision(changes)
        yield from invariants.no_needless_removal(changes)
        yield from invariants.no_early_release(changes)
        for replica, relay in self.pair.relays.items():
            yield from invariants.own_writes_are_read(relay.requests, relay.acknowledged)
            yield from invariants.nothing_unexpected(replica.logs())
            yield from invariants.no_crash(list(self.pair.exit_statuses[replica]), replica.logs())

    def _has_settled(self):
        """Nothing has changed for a while, and not because someone is slow or a node is rebooting."""
        if self._history.still_for < _QUIET_SECONDS:
            return False
        changes, rounds = len(self._history.changes), self._surroundings.rounds
        try:
            self.pair.leader().wait_until_idle(timeout=_QUIET_SECONDS)
        except TimeoutError:  # It is busy, or is no longer the leader.
            return False
        wait_for(lambda: self._surroundings.rounds > rounds + 1, "the simulation to go round")
        phases = {each["status"]["phase"] for each in self.sandbox.admin.list("SelfNodeRemediation")}
        return phases <= {Phase.FENCING_COMPLETED} and len(self._history.changes) == changes
