"""Which agent a span says that it belongs to. Most say nothing, and the traces stage asks their ancestors."""

import re

from headwater_pipeline.ingest.otlp.wire.raw import Attributes, count, text
from headwater_schemas.span import Span

_NAME_KEYS = (
    "headwater.agent", "gen_ai.agent.name", "agent.name", "agent_name", "crewai.agent.role", "ai.telemetry.functionId",
)  # fmt: skip
_GRAPH_FIELDS = ("langgraph_checkpoint_ns", "lc_agent_name", "langgraph_step", "thread_id")
# Where instrumentations that do not use one JSON attribute put LangGraph's metadata.
_GRAPH_PREFIXES = ("traceloop.association.properties.", "langsmith.metadata.")
_GRAPH_KEYS = {prefix + field: field for prefix in _GRAPH_PREFIXES for field in _GRAPH_FIELDS}
# A node that runs tools for whoever called the model last.
_TOOL_NODE = re.compile(r"(?:.*[_ -])?(?:tools?|tool_?node|tool_executor)|action", re.IGNORECASE)
# Agent spans named after a method: `writer._execute_core`, `CodeAgent.run`, `agent_run [writer]`, `writer.agent`.
_NAMED_IN_SPAN = re.compile(r"(?:invoke_agent|agent_run) \[?(.+?)\]?|(.+)\.(?:agent|run|arun|_execute_core)")
_ROLE = re.compile(r"""\brole\\?["']?[=:] ?\\?["'](\w[^"'\\]{0,127}?)\s*["'\\]""")
_CURRENT_AGENT = re.compile(r"current_agent_name='([^']{1,128})'")


def read_agent(span: Span, attributes: Attributes, metadata: Attributes) -> None:
    graph = metadata or _graph_metadata(attributes)
    if graph and _read_graph(span, graph, attributes):
        return
    span.agent = text(attributes, *_NAME_KEYS)
    if span.agent is None and span.kind == "agent":
        span.agent = text(attributes, "graph.node.id", "traceloop.entity.name")
        if span.agent is None and span.name.startswith("Task."):
            # Older CrewAI spans name the agent only in the printed form of their input.
            span.agent = found[1] if (found := _ROLE.search(str(attributes.get("input.value")))) else None
        elif span.agent is None and (found := _NAMED_IN_SPAN.fullmatch(span.name)):
            span.agent = found[1] or found[2]
    elif span.agent is None and span.kind == "structure":
        _read_workflow_step(span, attributes)
    elif span.agent is None and span.name == "claude_code.tool":
        # A subagent's tools have only its id.
        span.serves_last_caller = bool(attributes.get("agent_id"))


def _read_workflow_step(span: Span, attributes: Attributes) -> None:
    """LlamaIndex names the agent only in the printed form of a step's input."""
    span.serves_last_caller = span.name.endswith(".call_tool")
    if span.name.endswith(".run_agent_step") and (names := _CURRENT_AGENT.findall(str(attributes.get("input.value")))):
        span.kind, span.agent = "agent", names[-1]


def _graph_metadata(attributes: Attributes) -> Attributes:
    if attributes.keys().isdisjoint(_GRAPH_KEYS):
        return {}
    return {field: attributes[key] for key, field in _GRAPH_KEYS.items() if key in attributes}


def _read_graph(span: Span, graph: Attributes, attributes: Attributes) -> bool:
    """The namespace is the path of running nodes, outermost first: `researcher:TASK|model:TASK`."""
    span.thread = span.thread or text(graph, "thread_id")
    namespace = graph.get("langgraph_checkpoint_ns")
    parts = namespace.split("|", 32) if type(namespace) is str and namespace else []
    path = [(node[:128], task[:64]) for node, _, task in (part.partition(":") for part in parts)]
    named = text(graph, "lc_agent_name")
    if not path and named is None:
        return False
    span.agent = text(attributes, "headwater.agent") or named
    span.agent = span.agent or next((node for node, _ in path if node and not _TOOL_NODE.fullmatch(node)), None)
    span.serves_last_caller = span.agent is None
    span.turn = next((task for node, task in reversed(path) if node == span.agent and task), None)
    # Zero stands for a step that is not known, as in a subgraph, which counts its own.
    span.graph_step = (count(graph, "langgraph_step") or 0) if len(path) == 1 else 0
    if span.kind in ("agent", "structure", "unknown"):
        # OpenInference calls any node with "agent" in its name an agent, and no other.
        node = text(attributes, "traceloop.entity.name") or span.name
        span.kind = "agent" if node == span.agent else "structure"
    return True
