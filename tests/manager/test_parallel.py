import anyio.lowlevel

from informers import Forbidden
from manager import attempt_each


async def test_a_failed_request_stops_no_other_and_the_limit_holds():
    running, peak, done = set(), 0, []

    async def write(number):
        nonlocal peak
        running.add(number)
        peak = max(peak, len(running))
        await anyio.lowlevel.checkpoint()
        running.remove(number)
        if number in (2, 7):
            raise Forbidden(f"not {number}", 403)
        done.append(number)

    failures = await attempt_each(range(10), write, at_once=3)
    assert [(number, str(error)) for number, error in failures] == [(2, "not 2"), (7, "not 7")]
    assert (sorted(done), peak) == ([0, 1, 3, 4, 5, 6, 8, 9], 3)
