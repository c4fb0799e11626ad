import asyncio
from contextlib import ExitStack

import pytest

from kubesched.engine._context import RunAhead


@pytest.mark.looptime
async def test_at_the_limit_the_loop_rests_until_half_is_answered():
    run_ahead, writes = RunAhead(8, stride=0), [ExitStack() for _ in range(8)]
    for write in writes:
        write.enter_context(run_ahead)
    resting = asyncio.create_task(run_ahead.wait())
    await asyncio.sleep(1)
    for answered, write in enumerate(writes, 1):
        write.close()
        await asyncio.sleep(1)
        assert resting.done() == (answered >= 4)


@pytest.mark.parametrize(("out", "stride", "cycles"), [(0, 99, 1), (8, 99, 8), (15, 99, 1), (8, 0, 1)])
def test_a_stride_needs_a_busy_server_and_stays_within_the_limit(out, stride, cycles):
    run_ahead = RunAhead(16, stride)
    with ExitStack() as writes:
        for _ in range(out):
            writes.enter_context(run_ahead)
        for _ in range(2):
            assert 1 + len(list(iter(run_ahead.in_stride, False))) == cycles
