"""Send events to Headwater from inside an agent.

Each name is loaded on first use, so importing the package costs next to nothing.
"""

TYPE_CHECKING = False  # Importing `typing` would take longer than the rest of this module.
if TYPE_CHECKING:
    from headwater.delivery.client import emit as emit
    from headwater.delivery.client import flush as flush
    from headwater.delivery.client import init as init
    from headwater.delivery.client import stats as stats
    from headwater.integrations.instrumentation import instrument as instrument
    from headwater.replaying.capture import record as record
    from headwater.replaying.differences import diff as diff
    from headwater.replaying.format.errors import ContextOverflow as ContextOverflow
    from headwater.replaying.format.errors import Diverged as Diverged
    from headwater.replaying.format.errors import RecordingError as RecordingError
    from headwater.replaying.format.sources import load_recording as load_recording
    from headwater.replaying.playback.cuts import ContextTruncation as ContextTruncation
    from headwater.replaying.playback.cuts import FixedResponse as FixedResponse
    from headwater.replaying.playback.cuts import Live as Live
    from headwater.replaying.playback.cuts import MockResponse as MockResponse
    from headwater.replaying.playback.cuts import PartialResponse as PartialResponse
    from headwater.replaying.playback.cuts import RoutingDecision as RoutingDecision
    from headwater.replaying.playback.cuts import ToolError as ToolError
    from headwater.replaying.playback.cuts import ToolResult as ToolResult
    from headwater.replaying.sessions import replay as replay
    from headwater.replaying.wrapping import wrap as wrap
    from headwater.replaying.writing import write_test as write_test
    from headwater.tracing.feedback import current_run_id as current_run_id
    from headwater.tracing.feedback import flag as flag
    from headwater.tracing.feedback import flag_answers as flag_answers
    from headwater.tracing.feedback import label as label
    from headwater.tracing.feedback import score as score
    from headwater.tracing.outcomes import control_flow as control_flow
    from headwater.tracing.propagation import attach as attach
    from headwater.tracing.propagation import bind as bind
    from headwater.tracing.propagation import context as context
    from headwater.tracing.reporting import approval as approval
    from headwater.tracing.reporting import change as change
    from headwater.tracing.reporting import checkpoint as checkpoint
    from headwater.tracing.reporting import goal as goal
    from headwater.tracing.reporting import handoff as handoff
    from headwater.tracing.reporting import memory as memory
    from headwater.tracing.reporting import plan as plan
    from headwater.tracing.reporting import recovery as recovery
    from headwater.tracing.reporting import stream as stream
    from headwater.tracing.reporting import verification as verification
    from headwater.tracing.scopes import agent as agent
    from headwater.tracing.scopes import model as model
    from headwater.tracing.scopes import run as run
    from headwater.tracing.scopes import tool as tool

# No module may share a name with an export: importing it would replace the export.
_EXPORTS = {
    "delivery.client": "emit flush init stats",
    "tracing.feedback": "current_run_id flag flag_answers label score",
    "tracing.outcomes": "control_flow",
    "integrations.instrumentation": "instrument",
    "tracing.propagation": "attach bind context",
    "replaying.capture": "record",
    "replaying.playback.cuts": "ContextTruncation FixedResponse Live MockResponse "
    "PartialResponse RoutingDecision ToolError ToolResult",
    "replaying.differences": "diff",
    "replaying.format.errors": "ContextOverflow Diverged RecordingError",
    "replaying.sessions": "replay",
    "replaying.format.sources": "load_recording",
    "replaying.writing": "write_test",
    "replaying.wrapping": "wrap",
    "tracing.reporting": "approval change checkpoint goal handoff memory plan recovery stream verification",
    "tracing.scopes": "agent model run tool",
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
