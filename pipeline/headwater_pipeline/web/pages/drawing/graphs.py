"""Lay agents out in layers, in the direction that work flows. Cycles are drawn as arcs that go back."""

import math
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import NamedTuple

Edge = tuple[str, str]
Point = tuple[float, float]

MAX_NODES = 40
_MAX_LAYERS_ACROSS = 6
_WIDTH, _HEIGHT, _MARGIN, _ARC = 112, 44, 3, 34
_LETTERS = 14


class Node(NamedTuple):
    name: str
    label: str
    x: float
    y: float
    tone: str
    role: str


class Link(NamedTuple):
    title: str
    tone: str
    path: str
    head: str


class Drawing(NamedTuple):
    direction: str
    # Left, top, width and height.
    box: tuple[float, float, float, float]
    nodes: list[Node]
    links: list[Link]
    left_out: int
    node_size: Point = (_WIDTH, _HEIGHT)


def draw_graph(
    edges: Iterable[Edge], roles: Mapping[str, tuple[str, str]], marked: Mapping[Edge, str], agents: Iterable[str] = ()
) -> list[Drawing]:
    """One drawing for wide screens, if it fits, and one for narrow. `roles` gives agents a tone and a caption."""
    known = list(dict.fromkeys(edge for edge in [*edges, *marked] if edge[0] != edge[1]))
    every = list(dict.fromkeys([*agents, *(name for edge in known for name in edge), *roles]))
    near = {name for edge in known if edge[0] in roles or edge[1] in roles for name in edge}
    kept = set(sorted(every, key=lambda name: (name not in roles, name not in near))[:MAX_NODES])
    known = [edge for edge in known if kept.issuperset(edge)]
    layers = _layers([name for name in every if name in kept], known)
    if not layers:
        return []
    directions = ("across", "down") if len(layers) <= _MAX_LAYERS_ACROSS else ("down",)
    return [_draw(each, layers, known, roles, marked, len(every) - len(kept)) for each in directions]


def _layers(names: list[str], edges: list[Edge]) -> list[list[str]]:
    """An agent stands one layer after its furthest sender, not counting the edges that close a cycle."""
    senders = {name: [sender for sender, receiver in edges if receiver == name] for name in names}
    finished: list[str] = []
    seen: set[str] = set()

    def visit(name: str) -> None:
        if name not in seen:
            seen.add(name)
            for receiver in [receiver for sender, receiver in edges if sender == name]:
                visit(receiver)
            finished.append(name)

    for name in sorted(names, key=lambda name: bool(senders[name])):
        visit(name)
    depth: dict[str, int] = {}
    for name in reversed(finished):
        depth[name] = 1 + max((depth[sender] for sender in senders[name] if sender in depth), default=-1)
    layers: list[list[str]] = []
    place: dict[str, float] = {}
    for level in range(max(depth.values(), default=-1) + 1):
        layer = [name for name in names if depth[name] == level]
        layer.sort(key=lambda name: fmean([place[sender] for sender in senders[name] if sender in place] or [0]))
        place |= {name: index - len(layer) / 2 for index, name in enumerate(layer)}
        layers.append(layer)
    return layers


def _draw(
    direction: str,
    layers: list[list[str]],
    edges: list[Edge],
    roles: Mapping[str, tuple[str, str]],
    marked: Mapping[Edge, str],
    left_out: int,
) -> Drawing:
    """Places are worked out along and beside the flow, and turned into x and y last."""
    length, breadth = (_WIDTH, _HEIGHT) if direction == "across" else (_HEIGHT, _WIDTH)
    pitch = length + 40

    def turned(point: Point) -> Point:
        return point if direction == "across" else (point[1], point[0])

    centres = {
        name: (level * pitch, (index - (len(layer) - 1) / 2) * (breadth + 16))
        for level, layer in enumerate(layers)
        for index, name in enumerate(layer)
    }
    nodes = [
        Node(name, _shortened(name), *turned(centre), *roles.get(name, ("plain", "")))
        for name, centre in centres.items()
    ]
    corners = [(node.x + side * _WIDTH / 2, node.y + side * _HEIGHT / 2) for node in nodes for side in (-1, 1)]
    links = []
    for edge in sorted(edges, key=lambda edge: edge in marked):
        curve = [turned(point) for point in _curve(centres[edge[0]], centres[edge[1]], length, breadth, pitch)]
        corners += curve
        path = "M{:.0f},{:.0f}C{:.0f},{:.0f} {:.0f},{:.0f} {:.0f},{:.0f}".format(*(n for each in curve for n in each))
        links.append(Link(f"{edge[0]} → {edge[1]}", marked.get(edge, "plain"), path, _arrowhead(*curve[2:])))
    left, top = (min(corner[axis] for corner in corners) - _MARGIN for axis in (0, 1))
    right, bottom = (max(corner[axis] for corner in corners) + _MARGIN for axis in (0, 1))
    return Drawing(direction, (left, top, right - left, bottom - top), nodes, links, left_out)


def _curve(start: Point, end: Point, length: float, breadth: float, pitch: float) -> list[Point]:
    (along, beside), (to_along, to_beside) = start, end
    if to_along - along == pitch:
        middle = (along + to_along) / 2
        return [
            (along + length / 2, beside),
            (middle, beside),
            (middle, to_beside),
            (to_along - length / 2 - 6, to_beside),
        ]
    # An edge that skips layers passes on one side, and one that goes back on the other.
    side = -1 if to_along > along else 1
    out = side * (max(side * beside, side * to_beside) + breadth / 2 + _ARC + 6 * abs(to_along - along) / pitch)
    return [
        (along, beside + side * breadth / 2),
        (along, out),
        (to_along, out),
        (to_along, to_beside + side * (breadth / 2 + 6)),
    ]


def _arrowhead(towards: Point, end: Point) -> str:
    angle = math.atan2(end[1] - towards[1], end[0] - towards[0])
    corners = [
        (end[0] + 5.5 * math.cos(angle + turn), end[1] + 5.5 * math.sin(angle + turn)) for turn in (0, 2.1, -2.1)
    ]
    return "M" + "L".join(f"{x:.1f},{y:.1f}" for x, y in corners) + "Z"


def _shortened(name: str) -> str:
    return name if len(name) <= _LETTERS else f"{name[:7]}…{name[-5:]}"
