"""The parts of a system that can be at fault, and which of them a cell belongs to."""

from functools import lru_cache

from headwater_schemas.activity import Cell

# Its kind, its name, and what narrows it: a version's service, or the one version of an agent.
Part = tuple[str, str, str]
PROJECT: Part = ("project", "", "")


@lru_cache(maxsize=8192)
def parts_of(cell: Cell, has_versions: bool) -> tuple[Part, ...]:
    """A version is a part only where there has been another."""
    version = cell.version if has_versions else ""
    parts: list[Part] = [("agent", cell.agent, "")]
    if version:
        parts.append(("agent", cell.agent, version))
    if cell.kind != "run" or not cell.agent:
        parts += [("service", cell.service, "") if cell.service else PROJECT, ("tenant", cell.tenant, "")]
        parts.append(("version", version, cell.service))
    if cell.kind in ("model", "tool"):
        parts += [("provider", cell.provider, ""), (cell.kind, cell.name, "")]
    return tuple(part for part in parts if part[1] or part is PROJECT)


def labels_of(cell: Cell) -> list[str]:
    """All that the cell is of, each as `kind:name`."""
    named = [("service", cell.service), ("agent", cell.agent or cell.blamed), ("tenant", cell.tenant)]
    named += [("version", cell.version), ("provider", cell.provider)]
    if cell.kind in ("model", "tool"):
        named.append((cell.kind, cell.name))
    return [f"{kind}:{name}" for kind, name in named if name]
