"""What to call a finding, and what to check first."""

from headwater_schemas.catalogue import code_of
from headwater_schemas.finding import Finding


def headline(finding: Finding) -> tuple[str, str]:
    """The component at fault, which may be empty, and what is wrong with it."""
    if isinstance(title := finding.data.get("title"), str):
        return "", title
    words = code_of(finding.code).title
    root = finding.data.get("root")
    if root == "route" and not finding.agent:
        return "", "Runs have drifted"
    component = root.replace("->", " → ") if isinstance(root, str) and root != finding.agent else finding.agent
    if words[0].isupper():
        return "", words
    if not component and finding.code in ("monitor", "budget") and (cause := finding.data.get("cause")):
        return "", f"{cause['kind'].capitalize()} {cause['name']} {words}"
    return (component, words) if component else ("", f"The project {words}")


def next_checks(finding: Finding) -> list[str]:
    return list(finding.data.get("next_checks") or code_of(finding.code).checks)
