"""OpenAI Agents' own kinds of tool. Each handler only notes that it ran."""

import json
from pathlib import Path
from unittest import mock

from agents import (
    Agent,
    AgentHooks,
    ApplyPatchResult,
    ApplyPatchTool,
    Computer,
    ComputerProvider,
    ComputerTool,
    CustomTool,
    LocalShellTool,
    RunHooks,
    Runner,
    RunState,
    ShellCallOutcome,
    ShellCommandOutput,
    ShellResult,
    ShellTool,
)
from agents.run_internal.tool_actions import ShellAction
from scenarios import main, scenario, script

import headwater

RECORDING = Path("operator.json")
ran = []


def shell_call(command):
    return [{"type": "shell_call", "action": {"commands": [command]}}]


def patch_call(type, path):
    return [{"type": "apply_patch_call", "operation": {"type": type, "path": path, "diff": "+a\n"}}]


LOCAL_CALL = [{"type": "local_shell_call", "action": {"type": "exec", "command": ["pwd"], "env": {}}}]
CLICK = {"type": "click", "x": 1, "y": 2, "button": "left"}
COMPUTER_CALL = [{"type": "computer_call", "actions": [CLICK], "pending_safety_checks": []}]
CUSTOM_CALL = [{"type": "custom_tool_call", "name": "sql", "input": "SELECT 1"}]
EVERY_CALL = (shell_call("ls"), LOCAL_CALL, COMPUTER_CALL, patch_call("create_file", "a.txt"), CUSTOM_CALL)


async def shell(request):
    ran.append("shell")
    (command,) = request.data.action.commands
    if command == "broken":
        raise PermissionError("no shell for you")
    outcome = ShellCallOutcome("timeout") if command == "sleep" else ShellCallOutcome("exit", 1)
    return ShellResult([ShellCommandOutput(stdout=f"did {command}", outcome=outcome)])


def local_shell(_request):
    ran.append("local_shell")
    return "/home"


def sql(_context, text):
    ran.append("sql")
    return f"rows of {text}"


class Editor:
    def create_file(self, operation):
        ran.append("apply_patch")
        return ApplyPatchResult(output=f"made {operation.path}")

    async def update_file(self, operation):
        ran.append("apply_patch")
        return ApplyPatchResult("failed", f"no {operation.path}")


class Screen(Computer):
    double_click = scroll = type = wait = move = keypress = drag = None

    def click(self, x, y, button):
        ran.append("computer")

    def screenshot(self):
        ran.append("screenshot")
        return "cGljdHVyZQ=="


def operator(*steps, tools=None, **options):
    tools = tools or [
        ShellTool(shell),
        LocalShellTool(local_shell),
        ComputerTool(ComputerProvider(lambda run_context: Screen())),
        ApplyPatchTool(Editor()),
        CustomTool("sql", "Query.", sql),
    ]
    return Agent("operator", instructions=script("operator", *steps, "Done."), tools=tools, **options)


async def plainly(agent):
    return await Runner.run(agent, "Go.")


async def streaming(agent):
    result = Runner.run_streamed(agent, "Go.")
    async for _ in result.stream_events():
        pass
    return result


def outputs(result):
    return [item.output for item in result.new_items if item.type == "tool_call_output_item"]


async def recorded(agent, run=plainly):
    ran.clear()
    with headwater.record(RECORDING):
        told = outputs(await run(agent))
    tools = [each for each in headwater.load_recording(RECORDING).decisions if each.kind == "tool"]
    return {"told": told, "ran": ran[:], "decisions": [[each.name, each.input] for each in tools]}


async def replayed(agent, run=plainly, cuts=(), **options):
    ran.clear()
    try:
        with headwater.replay(RECORDING, **options) as session:
            for cut in cuts:
                session.cut(*cut)
            told = outputs(await run(agent))
    except headwater.Diverged as error:
        return {"refused": str(error), "ran": ran[:]}
    return {"told": told, "ran": ran[:], "unused": len(session.unused)}


async def both(agent, run=plainly):
    return [await recorded(agent, run), await replayed(agent, run)]


@scenario
async def in_turn():
    return await both(operator(*EVERY_CALL))


@scenario
async def streamed():
    return await both(operator(*EVERY_CALL), streaming)


@scenario
async def at_once():
    return await both(operator([item for step in EVERY_CALL for item in step]))


@scenario
async def failing():
    return await both(operator(shell_call("broken"), shell_call("sleep"), patch_call("update_file", "b.txt")))


@scenario
async def cut():
    await recorded(agent := operator(*EVERY_CALL))
    cuts = [(2, headwater.ToolResult("shell", "canned")), (4, headwater.Live()), (8, headwater.ToolError("read-only"))]
    return await replayed(agent, cuts=cuts, live=["sql"])


@scenario
async def approved():
    async def approving(agent):
        state = await RunState.from_json(agent, (await Runner.run(agent, "Go.")).to_state().to_json())
        for request in state.get_interruptions():
            state.approve(request)
        return await Runner.run(agent, state)

    tools = [ShellTool(shell, needs_approval=True), ApplyPatchTool(Editor(), needs_approval=True)]
    return await both(operator(shell_call("ls") + patch_call("create_file", "a.txt"), tools=tools), approving)


@scenario
async def decorated():
    return await both(operator(shell_call("ls"), tools=[ShellTool(headwater.tool(impact="high")(shell))]))


@scenario
async def hooked():
    tool, seen = ShellTool(shell), []

    class Noting:
        async def on_tool_start(self, context, agent, given):
            seen.append(given is tool)

        async def on_tool_end(self, context, agent, given, result):
            seen.append(given is tool)

    class OfAgent(Noting, AgentHooks):
        pass

    class OfRun(Noting, RunHooks):
        pass

    await Runner.run(operator(shell_call("ls"), tools=[tool], hooks=OfAgent()), "Go.", hooks=OfRun())
    return [*seen, tool.executor is shell]


@scenario
async def not_in_the_recording():
    """As in one from a release that did not record these tools."""
    refusals = []
    for step in EVERY_CALL:
        await recorded(agent := operator(step))
        document = json.loads(RECORDING.read_text())
        first, tool, last = document["decisions"]
        RECORDING.write_text(json.dumps(document | {"decisions": [first, last | {"number": 2}]}))
        allowed = await replayed(agent, live=[tool["name"]])
        refusals.append([tool["name"], await replayed(agent), await replayed(agent, streaming), allowed])
    return refusals


@scenario
async def hook_is_missing():
    agent = operator(shell_call("ls"))
    with mock.patch.object(ShellAction, "execute", classmethod(ShellAction.execute.__wrapped__)):
        return [*await both(agent), await replayed(agent, live=["shell"])]


@scenario
async def hook_fails():
    class Fixed(ShellTool):
        executor = property(lambda _: shell, lambda *_: None)

    agent = operator(shell_call("ls"), tools=[Fixed(shell)])
    with mock.patch("headwater.core.safety.warn"):  # The harness takes a warning for a fault.
        return [*await both(agent), await replayed(agent, live=["shell"])]


main()
