"""Valid events of every type, with any fields that the type has, as a producer would send them."""

from hypothesis import strategies as st
from msgspec import inspect

from headwater_schemas.event import COMMON_FIELDS, FIELDS_BY_TYPE, PULSE_TYPES, Event
from headwater_schemas.limits import MAX_NUMBER

START = 1_790_000_000
TEXTS = st.sampled_from(["a", "b", "auth", "naïve 日本語 🙂", 'q"\\\n\0', "long " * 40])
SPECIAL = {
    "ts": st.integers(0, 40_000_000).map(lambda microseconds: START + microseconds / 1e6),
    "deadline": st.sampled_from([START + 5, 7e9]),
    "project": st.sampled_from(["default", "other"]),
    "run_id": st.sampled_from("rs"),
    "params": st.sampled_from([{}, {"temperature": 0.5, "stop": ["x", None], "n": 1}]),
    "tasks": st.sampled_from([[], [{"id": "a"}, {"id": "b", "depends_on": ["a"], "priority": "high"}]]),
}


def values_of(kind):
    match kind:
        case inspect.UnionType(types=[given, _]):
            return values_of(given)
        case inspect.LiteralType(values=values):
            return st.sampled_from(values)
        case inspect.IntType():
            return st.sampled_from([0, 1, 3, 900, MAX_NUMBER])
        case inspect.FloatType():
            return st.sampled_from([0, 0.1, 1])
        case inspect.BoolType():
            return st.booleans()
        case inspect.ListType():
            return st.lists(TEXTS | st.just(""), max_size=2)
    return TEXTS


VALUES = {each.name: values_of(each.type) for each in inspect.type_info(Event).fields} | SPECIAL


def of_type(kind):
    needed = ["ts", "agent", *["capability"] * (kind in PULSE_TYPES), *["name", "score", "run_id"] * (kind == "score")]
    others = {name: VALUES[name] for name in (*COMMON_FIELDS, *FIELDS_BY_TYPE[kind], "capability")}
    return st.fixed_dictionaries(
        {name: VALUES[name] for name in needed} | {"type": st.just(kind)},
        optional={name: values for name, values in others.items() if name not in (*needed, "type")},
    )


USUAL = st.one_of([of_type(kind) for kind in FIELDS_BY_TYPE])
ANY_EVENT = st.one_of(USUAL, USUAL, USUAL.map(lambda event: event | {"colour": "red", "nested": {"a": [1]}}))
