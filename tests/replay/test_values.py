import collections
import dataclasses
import datetime
import decimal
import enum
import json
import pathlib
import subprocess
import sys
import typing
import uuid

import httpx
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

import headwater
from headwater.replaying.format.values import Unrecorded, decode, encode


class Colour(enum.StrEnum):
    RED = "red"


class Point(typing.NamedTuple):
    x: int


@dataclasses.dataclass(frozen=True, slots=True)
class Order:
    colour: Colour
    at: Point


class Invoice(pydantic.BaseModel):
    due: datetime.date


class Declined(Exception):
    def __init__(self, order, *, code):
        super().__init__(f"order {order} was declined")
        self.code = code


def through_json(value):
    return decode(json.loads(json.dumps(encode(value), allow_nan=False)))


leaves = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False), st.text(), st.binary(), st.just("$")),
    *(st.datetimes(), st.dates(), st.timedeltas(), st.uuids(), st.decimals(allow_nan=False)),
)


@given(st.recursive(leaves, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(leaves, inner)))
def test_plain_values_come_back_the_same(value):
    assert repr(through_json(value)) == repr(value).replace(", fold=1", "")


def test_results_keep_their_types(path):
    @dataclasses.dataclass
    class Local:
        id: uuid.UUID

    values = [
        *(Order(Colour.RED, Point(1)), Invoice(due="2026-01-02"), Local(uuid.uuid4()), {1, 2}, pathlib.Path("a")),
        *(decimal.Decimal("1.10"), collections.Counter("aab"), 2**80, "\ud800", b"\xff", None),
    ]
    fetch = headwater.tool("fetch")(lambda index: values[index])
    with headwater.record(path):
        expected = [fetch(index) for index in range(len(values))]
    values.clear()
    with headwater.replay(path):
        replayed = [fetch(index) for index in range(len(expected))]
    assert replayed == expected and list(map(type, replayed)) == list(map(type, expected))


def raised_by(function):
    try:
        function()
    except Exception as error:
        return error


REFUSED = httpx.Response(403, text="no", request=httpx.Request("GET", "http://shop", headers={"Authorization": "x y"}))


@pytest.mark.parametrize(
    "error",
    [
        Declined(7, code="funds"),
        KeyError("k"),
        ExceptionGroup("several", [ValueError(1)]),
        subprocess.CalledProcessError(2, ["ls"]),
        raised_by(pathlib.Path("/no/such").read_text),
        raised_by(b"\xff".decode),
        raised_by(lambda: json.loads("{")),
        raised_by(lambda: Invoice(due=[])),
        raised_by(REFUSED.raise_for_status),
    ],
    ids=lambda error: type(error).__name__,
)
def test_exceptions_keep_their_class(path, error):
    @headwater.tool
    def fail():
        raise error

    with headwater.record(path):
        raised_by(fail)
    with headwater.replay(path):
        again = raised_by(fail)
    assert again is not error and (type(again), str(again)) == (type(error), str(error))
    assert all(getattr(again, name, None) == getattr(error, name, None) for name in ("code", "errno", "returncode"))
    assert "x y" not in path.read_text()


def test_decoding_runs_no_code(tmp_path, monkeypatch):
    marker = tmp_path / "ran"
    (tmp_path / "trap.py").write_text(f"open({str(marker)!r}, 'w')\nclass Thing(Exception): pass")
    monkeypatch.syspath_prepend(tmp_path)
    for tag in ("object", "enum", "namedtuple", "subclass", "pydantic", "secret", "numpy"):
        for name in ("trap:Thing", "subprocess:Popen", "os:system", "tempfile:_TemporaryFileCloser"):
            assert isinstance(decode({"$": tag, "$class": name, "value": {"args": f"touch {marker}"}}), Unrecorded)
    error = decode({**encode(TimeoutError("slow")), "$class": "trap:Thing"})
    assert (type(error).__name__, str(error), isinstance(error, OSError)) == ("Thing", "slow", True)
    assert not marker.exists() and "trap" not in sys.modules


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda text: text[:200], "truncated"),
        (lambda text: "", "empty"),
        (lambda text: "[]", "not a Headwater recording"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2, which is newer"),
        (lambda text: text.replace('"number": 1', '"number": "1"'), "damaged"),
    ],
)
def test_a_bad_file_gets_a_clear_error(path, spoil, complaint):
    with headwater.record(path):
        headwater.tool(abs)(-1)
    path.write_text(spoil(path.read_text()))
    with pytest.raises(headwater.RecordingError, match=complaint):
        headwater.replay(path)


def test_the_sdks_own_errors_are_found_under_the_paths_of_earlier_recordings():
    stored = {**encode(headwater.ContextOverflow("too long")), "$class": "headwater.replaying.errors:ContextOverflow"}
    assert type(decode(stored)) is headwater.ContextOverflow
