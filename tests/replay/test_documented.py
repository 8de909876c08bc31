"""The manual's three cases, as they are written, on an application that fits them."""

import asyncio
import json
import re
from pathlib import Path
from types import SimpleNamespace

import openai
import pytest

import headwater
from tests.support.model_server import Answer

MANUAL = (Path(__file__).parents[2] / "docs" / "replay.md").read_text()
CASES = dict(re.findall(r"^### ([^\n]+)\n\n[^\n]+\n\n```python\n(.*?)```", MANUAL, re.DOTALL | re.MULTILINE))


@headwater.tool
def find_order(order_id):
    return {"total": 9.99}


@pytest.fixture
def app(gpt, models):
    def answer(*texts):
        messages = [{"role": "user", "content": text} for text in texts]
        return gpt.chat.completions.create(model="m", messages=messages).choices[0].message

    @headwater.run(task_type="refund")
    def handle(request):
        with headwater.agent("triage"):
            (call,) = answer(request).tool_calls
            if headwater.handoff("refunds") == "billing":
                return "passed back to refunds"
        with headwater.agent("refunds"):
            order = find_order(**json.loads(call.function.arguments))
            total = f"The total is {order.get('total') or order['total_cents'] / 100:.2f}"
            try:
                return answer("history " * 1500, total).content
            except openai.BadRequestError:
                return answer(total).content

    models.script = [Answer(tool_calls=[("find_order", {"order_id": 7})]), Answer("Refunded.")]
    return SimpleNamespace(handle=handle)


@pytest.mark.parametrize("case", ["A tool's schema changed", "A route changed", "The context overflowed"])
def test_a_case_passes_with_no_model(app, models, path, case):
    with headwater.record(path):
        assert app.handle("refund order 7") == "Refunded."
    exec(CASES[case], {"headwater": headwater, "app": app, "RECORDING": path})
    assert len(models.calls) == 2


def test_a_run_has_a_recorded_result_only_if_it_returned(path):
    @headwater.run
    async def share(people):
        return find_order(7)["total"] / people

    with headwater.record(path):
        asyncio.run(share(1))
    with headwater.replay(path) as session:
        assert session.resume(share) == session.recorded_result == 9.99
    with pytest.raises(ZeroDivisionError), headwater.record(path):
        asyncio.run(share(0))
    with headwater.replay(path) as session, pytest.raises(headwater.RecordingError, match="no result"):
        _ = session.recorded_result
