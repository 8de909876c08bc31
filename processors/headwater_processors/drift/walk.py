"""The walk upstream, from a symptom to the component whose input is stable and whose output moved."""

from collections import deque
from collections.abc import Iterator

from headwater_processors.drift.measures import component_key
from headwater_processors.drift.state import Place, Track
from headwater_processors.drift.window import Shift, Window
from headwater_schemas.drift import METRICS, RootInput

# An agent, the two ends of a handoff, or nothing for the whole route.
Node = tuple[str, ...]
# A search of every component makes many tests, so each needs more than a step along one handoff does.
_SEARCH_EVIDENCE = 7.0
# What a provider, a host or a network does to every agent that depends on it. No agent hands these on.
_OUTSIDE_METRICS = ("ms_per_token", "ttft_ms", "tool_ms", "latency_ms", "llm_error_rate", "tool_error_rate")
_OWN_WORK = ("output_tokens", "input_tokens", "tool_calls")


class Graph:
    """The handoffs of one task type. Upstream and downstream leave out the ways back in cycles."""

    def __init__(self, track: Track) -> None:
        self.senders: dict[str, list[str]] = {}
        self._above: dict[str, list[str]] = {}
        self._below: dict[str, list[str]] = {}
        for handoff in track.of_kind("handoff"):
            sender, receiver = handoff.names
            if sender != receiver:
                self.senders.setdefault(receiver, []).append(sender)
                if not handoff.backward:
                    self._above.setdefault(receiver, []).append(sender)
                    self._below.setdefault(sender, []).append(receiver)

    def upstream(self, agent: str) -> list[str]:
        """The agent, then those above it, nearest first."""
        return list(_paths(agent, self._above))

    def reaches(self, sender: str, receiver: str) -> bool:
        """By any handoffs, the ways back included."""
        return sender in _paths(receiver, self.senders)

    def downstream(self, node: Node) -> dict[str, list[str]]:
        """The path to each agent that the node feeds, an agent itself included."""
        return {agent: [*node[:-1], *path] for agent, path in _paths(node[-1], self._below).items()} if node else {}


def _paths(start: str, links: dict[str, list[str]]) -> dict[str, list[str]]:
    paths, waiting = {start: [start]}, deque([start])
    while waiting:
        here = waiting.popleft()
        for other in links.get(here, ()):
            if other not in paths:
                paths[other] = [*paths[here], other]
                waiting.append(other)
    return paths


class Walk:
    def __init__(self, window: Window, task_type: str) -> None:
        self.window, self.task_type = window, task_type
        self.track = window.project.tracks[task_type]
        self.graph = Graph(self.track)

    def start(self, place: Place) -> Node:
        """The node that a moved series speaks of. A choice speaks of the agent that chose."""
        component = self.window.project.component(place)
        if component.kind == "handoff" and place.metric.role == "cause":
            return self._behind_payload(*component.names)
        return component.names[:1] if component.kind == "choice" else component.names

    def search(self) -> Iterator[tuple[Place, Shift]]:
        """Every cause that clearly moved, for a symptom that does not say where to start."""
        for component in self.track.components.values():
            for position, metric in enumerate(METRICS[component.kind]):
                place = Place(self.task_type, component.key, position)
                if metric.role != "cause" or self.window.context.ignores(place):
                    continue
                shift = self.window.shift(place)
                if shift and shift.evidence >= _SEARCH_EVIDENCE and shift.effect >= 1:
                    yield place, shift

    def sources(self, node: Node) -> list[Node]:
        """Where the shifts that reach the node begin. In a cycle that feeds itself, that may be any of its agents."""
        feeders, waiting = {node: self.feeders(node)}, deque([node])
        while waiting:
            for feeder in feeders[waiting.popleft()]:
                if feeder not in feeders:
                    feeders[feeder] = self.feeders(feeder)
                    waiting.append(feeder)
        stable = [each for each, above in feeders.items() if not above]
        return stable or [each for each in feeders if any(each in above for above in feeders.values())]

    def feeders(self, node: Node) -> list[Node]:
        """The nodes just above, whose shift reached this one. There are none if its input is stable."""
        if len(node) != 1:
            return []
        agent, read = node[0], self._moved("input_tokens", "agent", *node)
        own = [self._moved(metric, "agent", agent) for metric in ("output_tokens", "latency_ms")]
        # A ripple in the input does not explain a wave in the output.
        enough = max((shift.effect / 2 for shift in own if shift), default=0.0)
        feeders: list[Node] = []
        for sender in self.graph.senders.get(agent, ()):
            written = self._moved("output_tokens", "agent", sender)
            payload = self._shift("payload_tokens", "handoff", sender, agent)
            unmeasured = payload is None and self._shift("input_tokens", "agent", agent) is None
            if payload and payload.moved and payload.effect >= enough:
                feeders.append(self._behind_payload(sender, agent))
            elif (
                written and written.effect >= enough and (unmeasured or (read and read.direction == written.direction))
            ):
                feeders.append((sender,))
            if self._moved("share", "choice", sender, agent):
                feeders.append((sender,))
        if read and not feeders:
            # A router further up changes which of its senders an agent hears from.
            feeders += [(other,) for other in self.graph.upstream(agent)[1:] if self.routing_effect(other)]
        return feeders

    def fellow_sufferers(self, node: Node) -> list[str]:
        """The agents that slowed or failed as this one did, with it, if their work is the same as before."""
        if len(node) != 1 or not self._works_as_before(node[0]):
            return []
        own = {metric: shift for metric in _OUTSIDE_METRICS if (shift := self._rose(metric, node[0]))}
        if not own:
            return []
        metric = max(own, key=lambda name: own[name].evidence)
        agents = [
            name
            for name in (component.names[0] for component in self.track.of_kind("agent"))
            if (shift := self._rose(metric, name)) and shift.effect >= own[metric].effect / 2
            if self._works_as_before(name)
        ]
        return agents if len(agents) > 1 else []

    def _works_as_before(self, agent: str) -> bool:
        return not any((shift := self._moved(metric, "agent", agent)) and shift.effect >= 1 for metric in _OWN_WORK)

    def _rose(self, metric: str, agent: str) -> Shift | None:
        shift = self._moved(metric, "agent", agent)
        return shift if shift and shift.direction > 0 else None

    def root_input(self, node: Node) -> RootInput:
        """A handoff's input is its sender's output."""
        if len(node) == 2:
            tested = [self._shift("output_tokens", "agent", node[0])]
        else:
            tested = [self._shift("input_tokens", "agent", agent) for agent in node]
            for agent in node:
                senders = self.graph.senders.get(agent, ())
                tested += [self._shift("payload_tokens", "handoff", sender, agent) for sender in senders]
        shifts = [shift for shift in tested if shift]
        return "untested" if not shifts else "moved" if any(shift.moved for shift in shifts) else "stable"

    def routing_effect(self, agent: str) -> float:
        shifts = [self._moved("share", "choice", agent, other) for other in self.track.receivers.get(agent, ())]
        return max((shift.effect for shift in shifts if shift), default=0.0)

    def output_effect(self, node: Node) -> float:
        """Shifts fade as they travel, so in a cycle the largest is the first."""
        if len(node) != 1:
            return 0.0
        written = self._moved("output_tokens", "agent", *node)
        return max(written.effect if written else 0.0, self.routing_effect(*node))

    def _behind_payload(self, sender: str, receiver: str) -> Node:
        """The sender if its output accounts for most of the payload's shift, else the handoff."""
        payload = self._shift("payload_tokens", "handoff", sender, receiver)
        written = self._shift("output_tokens", "agent", sender)
        ratio = self._shift("payload_ratio", "handoff", sender, receiver)
        if payload is None or written is None or ratio is None:
            return (sender, receiver)
        # A payload of a fixed size has another ratio whenever the output moves.
        followed = written.direction == payload.direction and written.effect >= ratio.effect
        return (sender,) if followed or (written.moved and not payload.moved) else (sender, receiver)

    def _shift(self, metric: str, kind: str, *names: str) -> Shift | None:
        return self.window.shift_of(self.task_type, component_key(kind, *names), metric)

    def _moved(self, metric: str, kind: str, *names: str) -> Shift | None:
        shift = self._shift(metric, kind, *names)
        return shift if shift and shift.moved else None
