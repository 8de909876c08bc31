"""Send events to Headwater from inside an agent.

Each name is loaded on first use, so importing the package costs next to nothing.
"""

TYPE_CHECKING = False  # Importing `typing` would take longer than the rest of this module.
if TYPE_CHECKING:
    from headwater.client import emit as emit
    from headwater.client import flush as flush
    from headwater.client import init as init
    from headwater.client import stats as stats
    from headwater.errors import control_flow as control_flow
    from headwater.instrumentation import instrument as instrument
    from headwater.propagation import attach as attach
    from headwater.propagation import bind as bind
    from headwater.propagation import context as context
    from headwater.replaying.capture import record as record
    from headwater.replaying.cuts import ContextTruncation as ContextTruncation
    from headwater.replaying.cuts import FixedResponse as FixedResponse
    from headwater.replaying.cuts import Live as Live
    from headwater.replaying.cuts import MockResponse as MockResponse
    from headwater.replaying.cuts import PartialResponse as PartialResponse
    from headwater.replaying.cuts import RoutingDecision as RoutingDecision
    from headwater.replaying.cuts import ToolError as ToolError
    from headwater.replaying.cuts import ToolResult as ToolResult
    from headwater.replaying.differences import diff as diff
    from headwater.replaying.errors import ContextOverflow as ContextOverflow
    from headwater.replaying.errors import Diverged as Diverged
    from headwater.replaying.errors import RecordingError as RecordingError
    from headwater.replaying.sessions import replay as replay
    from headwater.replaying.sources import load_recording as load_recording
    from headwater.replaying.wrapping import wrap as wrap
    from headwater.replaying.writing import write_test as write_test
    from headwater.reporting import approval as approval
    from headwater.reporting import change as change
    from headwater.reporting import checkpoint as checkpoint
    from headwater.reporting import goal as goal
    from headwater.reporting import handoff as handoff
    from headwater.reporting import memory as memory
    from headwater.reporting import plan as plan
    from headwater.reporting import recovery as recovery
    from headwater.reporting import stream as stream
    from headwater.reporting import verification as verification
    from headwater.scopes import agent as agent
    from headwater.scopes import model as model
    from headwater.scopes import run as run
    from headwater.scopes import tool as tool

# No module may share a name with an export: importing it would replace the export.
_EXPORTS = {
    "client": "emit flush init stats",
    "errors": "control_flow",
    "instrumentation": "instrument",
    "propagation": "attach bind context",
    "replaying.capture": "record",
    "replaying.cuts": "ContextTruncation FixedResponse Live MockResponse "
    "PartialResponse RoutingDecision ToolError ToolResult",
    "replaying.differences": "diff",
    "replaying.errors": "ContextOverflow Diverged RecordingError",
    "replaying.sessions": "replay",
    "replaying.sources": "load_recording",
    "replaying.writing": "write_test",
    "replaying.wrapping": "wrap",
    "reporting": "approval change checkpoint goal handoff memory plan recovery stream verification",
    "scopes": "agent model run tool",
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'headwater' has no attribute {name!r}")
        value = globals()[name] = getattr(__import__(f"headwater.{_MODULE_OF[name]}", fromlist=[name]), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
