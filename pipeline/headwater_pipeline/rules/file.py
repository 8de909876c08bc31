"""Read a rules file: JSON or YAML, in any encoding that people save text in."""

import gzip
import json
import re
import zlib
from collections import Counter
from pathlib import Path
from typing import Any, ClassVar

import yaml

from headwater_schemas.rules import Rules, RulesError, parse_rules

# With its aliases expanded. A few lines of YAML can otherwise describe a document without end.
MAX_VALUES = 1_000_000
_YAML_TAG = "tag:yaml.org,2002:"
_PLAIN_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


def load_rules(path: Path | None) -> Rules:
    """The rules in `path`, or the defaults for None. Raises RulesError, with every problem, also if unreadable."""
    if path is None:
        return parse_rules({})
    problems: list[str] = []
    try:
        document = _parse(_read_text(path), path, problems)
        rules = parse_rules(document)
    except RulesError as error:
        problems += error.problems
    except RecursionError:
        problems.append("nested too deeply")
    if problems:
        raise RulesError([f"{path}: {problem}" for problem in problems])
    return rules


def _read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise RulesError([f"cannot be read: {getattr(error, 'strerror', None) or error}"]) from None
    try:
        return data.decode(json.detect_encoding(data[:4])).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        # A guessed code page could spell an agent's name differently from its events.
        line = data.count(b"\n", 0, error.start) + 1
        raise RulesError([f"line {line} is not UTF-8 text: save the file as UTF-8"]) from None


def _parse(text: str, path: Path, problems: list[str]) -> Any:
    if not text.strip():
        raise RulesError(["the file is empty"])
    suffix = path.suffix.lower()
    if suffix == ".json" or text.lstrip().startswith("{"):
        try:
            return _parse_json(text, problems)
        except ValueError as error:
            if suffix not in (".yaml", ".yml"):
                raise RulesError([f"not valid JSON: {error}"]) from None
    return _parse_yaml(text, problems)


def _parse_json(text: str, problems: list[str]) -> Any:
    def to_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        counts = Counter(name for name, _ in pairs)
        problems.extend(f"{name!r} appears twice in one object" for name, count in counts.items() if count > 1)
        return dict(pairs)

    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not a number")

    return json.loads(text, object_pairs_hook=to_object, parse_constant=refuse)


class _Loader(yaml.SafeLoader):
    """Reads plain scalars as JSON would, so that `9:00`, `no`, `010` and `2027-01-01` all stay text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(_YAML_TAG + tag, re.compile(f"(?:{pattern})$")) for tag, pattern in _PLAIN_SCALARS.items()]
    }


def _parse_yaml(text: str, problems: list[str]) -> Any:
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            raise RulesError(["the file is empty, but for comments"])
        _check_nodes(root, problems)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        place = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = '; put a pattern that starts with * in quotes: "*"' if "alias" in str(error) else ""
        raise RulesError([f"not valid YAML{place}: {error.problem}{hint}"]) from None
    except RulesError:
        raise
    except (yaml.YAMLError, ValueError, KeyError) as error:
        raise RulesError([f"not valid YAML: {error}"]) from None


def _check_nodes(root: yaml.Node, problems: list[str]) -> None:
    """Find repeated keys, of which YAML would silently keep the last."""
    waiting, checked = [root], set()
    for _ in range(MAX_VALUES):
        if not waiting:
            return
        node = waiting.pop()
        if isinstance(node, yaml.SequenceNode):
            waiting += node.value
        elif isinstance(node, yaml.MappingNode):
            waiting += [value for _, value in node.value]
            if id(node) not in checked:
                checked.add(id(node))
                problems += _repeated_keys(node)
        if len(waiting) > MAX_VALUES:
            break
    raise RulesError([f"holds more than {MAX_VALUES:,} values once its aliases are expanded"])


def _repeated_keys(mapping: yaml.MappingNode) -> list[str]:
    seen, repeats = set(), []
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            key.tag = _YAML_TAG + "str"
            if key.value in seen:
                repeats.append(f"line {key.start_mark.line + 1}: {key.value!r} appears twice in one object")
            seen.add(key.value)
    return repeats
