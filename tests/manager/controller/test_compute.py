import asyncio
import threading

import pytest

from manager import compute


async def test_the_event_loop_goes_on_during_work_in_a_thread():
    loop, answered = asyncio.get_running_loop(), threading.Event()

    def work():
        loop.call_soon_threadsafe(answered.set)
        return answered.wait(timeout=30)

    assert await compute(work, in_thread=True)


async def test_other_work_is_a_plain_call_that_does_not_yield():
    others = []
    asyncio.get_running_loop().call_soon(others.append, "ran")
    assert (await compute(threading.current_thread, in_thread=False), others) == (threading.current_thread(), [])


@pytest.mark.parametrize("in_thread", [False, True])
async def test_an_error_reaches_the_caller_as_it_is(in_thread):
    with pytest.raises(ZeroDivisionError):
        await compute(lambda: 1 / 0, in_thread=in_thread)
