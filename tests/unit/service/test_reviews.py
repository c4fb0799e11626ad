import asyncio
import json

import pytest

from kubesched.framework._handle import ApiError
from kubesched.service.access import _reviews
from kubesched.service.access._reviews import MAX_IN_FLIGHT, NoVerdictError, Reviewer, TokenReview

pytestmark = pytest.mark.looptime


class Server:
    """Takes a second to pass the tokens that begin with `good`."""

    def __init__(self):
        self.asked, self.trouble = [], None

    async def send(self, request):
        self.asked.append(token := request.body["spec"]["token"])
        await asyncio.sleep(1)
        if isinstance(self.trouble, Exception):
            raise self.trouble
        reply = {**request.body, "metadata": {}, "status": {"authenticated": token.startswith("good")}}
        return self.trouble or json.dumps(reply).encode()


@pytest.fixture
def server():
    return Server()


async def passed(reviewer, *tokens):
    return [(await reviewer.review({"token": token})).passed for token in tokens]


async def test_each_answer_is_remembered_for_its_own_time(server):
    reviewer = Reviewer(TokenReview, server, passed_ttl=60, failed_ttl=10)
    assert await passed(reviewer, "good", "bad", "good", "bad") == [True, False, True, False]
    await asyncio.sleep(11)
    await passed(reviewer, "good", "bad")
    await asyncio.sleep(50)
    await passed(reviewer, "good")
    assert server.asked == ["good", "bad", "bad", "good"]


async def test_callers_share_a_request_even_if_the_first_gives_up(server):
    reviewer = Reviewer(TokenReview, server)
    first, *others = [asyncio.create_task(passed(reviewer, "good")) for _ in range(100)]
    await asyncio.sleep(0.5)
    first.cancel()
    assert await asyncio.gather(*others) == [[True]] * 99
    assert server.asked == ["good"]


async def test_a_flood_of_tokens_is_not_passed_on_and_known_callers_get_through(server):
    reviewer = Reviewer(TokenReview, server)
    await passed(reviewer, "good")
    flood = [passed(reviewer, token) for token in (*map(str, range(500)), "good")]
    *refused, known = await asyncio.gather(*flood, return_exceptions=True)
    assert len(server.asked) == 1 + MAX_IN_FLIGHT
    assert sum(isinstance(each, NoVerdictError) for each in refused) == 500 - MAX_IN_FLIGHT
    assert known == [True]


async def test_the_least_recently_used_answer_makes_room(server, monkeypatch):
    monkeypatch.setattr(_reviews, "MAX_REMEMBERED", 2)
    await passed(Reviewer(TokenReview, server, 100, 100), "good", "a", "good", "b", "good", "a")
    assert server.asked == ["good", "a", "b", "a"]


@pytest.mark.parametrize("trouble", [ApiError(500, "down"), ApiError(0, "no answer"), b"<html>", b"[]"])
async def test_an_expired_answer_is_no_fallback_and_a_failure_is_logged_once(server, caplog, trouble):
    reviewer = Reviewer(TokenReview, server)
    await passed(reviewer, "good")
    await asyncio.sleep(11)
    server.trouble = trouble
    for _ in range(3):
        with pytest.raises(NoVerdictError):
            await passed(reviewer, "good")
    assert len(caplog.records) == 1
    server.trouble = None
    assert await passed(reviewer, "good") == [True]


async def test_no_token_is_kept(server):
    answer = await Reviewer(TokenReview, server).review({"token": "good-secret"})
    assert "good-secret" not in str(answer.manifest())
