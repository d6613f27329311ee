"""Built-in values arrive exact or are refused by name, and corrupt bytes do no harm."""

import io
import signal
import struct
import sys
import tracemalloc
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from json import dumps
from pathlib import Path, PurePosixPath, PureWindowsPath
from uuid import UUID
from zoneinfo import TZPATH, ZoneInfo

import msgpack
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rerail.codec import MAX_DEPTH, Codec, Foreign, to_json
from rerail.errors import UnknownType, Unreadable

codec = Codec()
thorough = settings(max_examples=150, deadline=None, database=None, suppress_health_check=list(HealthCheck))
BERLIN = ZoneInfo("Europe/Berlin")


def exact(value):
    """Equal for two values only if they agree in every type and every bit."""
    kind = type(value)
    if kind is float:
        return kind, struct.pack("d", value)
    if kind is int:
        return kind, hex(value)
    if isinstance(value, dict):
        return kind, [(exact(key), exact(item)) for key, item in value.items()]
    if isinstance(value, set | frozenset):
        return kind, sorted((exact(item) for item in value), key=repr)
    if isinstance(value, list | tuple | deque):
        return kind, getattr(value, "maxlen", None), [exact(item) for item in value]
    return kind, repr(value)


def tag(code):
    return msgpack.ExtType(code, b"")


zones = st.none() | st.sampled_from([UTC, BERLIN, timezone(timedelta(hours=-3, microseconds=1), "odd")])
leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.integers(-(2**200), 2**200),
    st.floats(),
    st.complex_numbers(),
    st.text(st.characters()),
    st.sampled_from(["id", "name"]),
    st.binary(),
    st.datetimes(timezones=zones),
    st.dates(),
    st.times(timezones=zones),
    st.timedeltas(),
    st.decimals(allow_nan=False),
    st.uuids(),
    st.text().map(Path),
)
keys = st.recursive(leaves, lambda inner: st.lists(inner).map(tuple) | st.frozensets(inner), max_leaves=4)
values = st.recursive(
    keys | st.binary().map(bytearray) | st.sets(keys, max_size=3),
    lambda inner: st.one_of(
        st.lists(inner),
        st.lists(inner).map(tuple),
        st.dictionaries(keys, inner),
        st.dictionaries(st.sampled_from(["id", "name"]), inner),
    ),
    max_leaves=8,
)

EDGES = [
    *(-0.0, float("nan"), float("-inf"), True, 1, 1.0, "", b"", "\ud800", "\ud83d\ude00", "\U0001f600", "\0"),
    *(2**63, 2**64 - 1, 2**64, -(2**63), -(2**63) - 1, -(2**71), [10**5000], {2**70: 1}, [(2**70,)], 1 - 2j),
    *((), [], {}, set(), frozenset({(1, 2)}), [()], [(1, "a"), (2, "b")], [(1,), [1]], [(1, (2,))], [(bytearray(1),)]),
    *({1: "a", "1": "b"}, {(1, 2): [3]}, {None: 1, b"k": 2}, {"b": 1, "a": 2}, {"\udfff": 1}, {"": 1}),
    *(bytearray(b"ab"), {"a": [bytearray()]}, OrderedDict(b=1, a=(2,)), Counter("aab"), deque([1], 3), range(1, 9, 2)),
    *(datetime(2024, 10, 27, 2, 30, tzinfo=BERLIN, fold=fold) for fold in (0, 1)),
    *(datetime(2024, 1, 1), datetime.max, datetime.min.replace(tzinfo=timezone(timedelta(hours=5))), date.min),
    *(time(1, 2, 3, 4, BERLIN, fold=1), timedelta.max, timedelta(microseconds=-1), UTC, BERLIN),
    *(Decimal("1.10"), Decimal("-0"), Decimal("sNaN7"), Decimal("1E+999999"), UUID(int=7)),
    *(Path("/a/\udcff"), PurePosixPath("//a"), PureWindowsPath("C:/a"), b"\xc7\x00\x01"),
]


@pytest.mark.parametrize("value", EDGES, ids=range(len(EDGES)))
def test_edge_value_arrives_exact_wherever_it_stands(value):
    data = codec.encode_call((value,), {"k": value}, {"meta": {"m": value}})
    assert exact(codec.decode_call(data)) == exact(([value], {"k": value}, {"meta": {"m": value}}))
    assert exact(codec.decode(codec.encode(value))) == exact(value)


@thorough
@given(values)
def test_any_built_in_value_arrives_exact_and_can_be_shown(value):
    (arrived,), _, _ = codec.decode_call(codec.encode_call((value,), {}))
    assert exact(arrived) == exact(value)
    assert dumps(to_json(arrived), allow_nan=False, ensure_ascii=False).encode()


def test_plain_call_is_stored_as_plain_msgpack():
    assert codec.encode_call((1,), {}) == b"\x91\x91\x01"
    assert msgpack.unpackb(codec.encode_call(("a",), {"b": {"c": [2]}})) == [["a"], {"b": {"c": [2]}}]
    assert codec.decode_call(codec.encode_call((), {}, {"timeout": None})) == ([], {}, {"timeout": None})


def test_keys_that_are_data_are_not_interned():
    (key,) = codec.decode(codec.encode({"user-4711@example.com": 1}))
    assert sys.intern(key.encode().decode()) is not key


class Zone(tzinfo):
    pass


def zone_from_file():
    path = next(path for root in TZPATH if (path := Path(root, "UTC")).exists())
    return ZoneInfo.from_file(io.BytesIO(path.read_bytes()))


SUBCLASSES = [type("Sub", (base,), {})() for base in (str, bytes, int, float, list, tuple, dict, set)]
REFUSED = [
    *SUBCLASSES,
    *(memoryview(b"secret"), msgpack.ExtType(1, b""), msgpack.Timestamp(1), namedtuple("Pair", "a b")(1, "secret")),
    *(object(), len, int, iter("secret"), defaultdict(list), {"secret": 1}.keys(), {SUBCLASSES[0]: 1}),
    *(datetime(2024, 1, 1, tzinfo=Zone()), datetime(2024, 1, 1, tzinfo=zone_from_file())),
]


@pytest.mark.parametrize("value", REFUSED, ids=lambda value: type(value).__name__)
@pytest.mark.parametrize(
    "wrap", [lambda v: v, lambda v: {"secret": [v]}, lambda v: [(1, v)]], ids=["bare", "in", "row"]
)
def test_value_that_would_change_is_refused_by_name(value, wrap):
    for subject, call in {
        "Argument 'to'": lambda: codec.encode_call((1, wrap(value)), {}, names=("n", "to")),
        "Argument 2": lambda: codec.encode_call((1, wrap(value)), {}, names=("n",)),
        "Argument 'body'": lambda: codec.encode_call((), {"a": 1, "body": wrap(value)}),
        "Option 'meta'": lambda: codec.encode_call((), {}, {"meta": wrap(value)}),
        "The result": lambda: codec.encode(wrap(value)),
    }.items():
        with pytest.raises(TypeError, match=f"^{subject} can't be sent") as caught:
            call()
        assert "secret" not in str(caught.value)


NESTS = [lambda v: [v], lambda v: (v,), lambda v: {"a": v}, lambda v: {1: v}, lambda v: deque([v])]


@pytest.mark.parametrize("nest", NESTS, ids=range(len(NESTS)))
def test_nesting_travels_up_to_the_limit_and_no_further(nest):
    value = 2**70
    for _ in range(MAX_DEPTH):
        value = nest(value)
    assert codec.decode_call(codec.encode_call((), {"a": value}))[1] == {"a": value}
    with pytest.raises(TypeError, match=f"'a'.*more than {MAX_DEPTH} levels"):
        codec.encode_call((), {"a": nest(value)})


def test_value_that_contains_itself_is_refused():
    loop = []
    loop += [loop] * 1000
    with pytest.raises(TypeError, match="Argument 1.*contains itself"):
        codec.encode_call((loop,), {})


def test_large_values_arrive():
    args = ["x" * 3_000_000, [(n, str(n)) for n in range(100_000)], dict.fromkeys(range(100_000))]
    assert codec.decode_call(codec.encode_call(args, {}))[0] == args


CORRUPT = [
    *(b"", b"\xc1", b"\x91", b"\x91\x90x", b"\x91\x91\xa1\xff", b"\x91" * 5000, b"\x91\x91\xc8\x00\x00\x01"),
    *map(msgpack.packb, [1, [], [1], [[], []], [[], {1: 2}], [[], {b"a": 2}], [[], {}, 1], [[], {}, {}, {}]]),
    *(msgpack.packb([[], {}, {"meta": meta}]) for meta in (1, [1], "")),
    *(msgpack.packb([[], {}, {"timeout": timeout}]) for timeout in ("1", -1.0, float("nan"), 1e300, [])),
    *(msgpack.packb([[], {}, {"retry": retry}]) for retry in (1, [[]], [[], 1], [[], [[]]], "ab")),
    *(
        msgpack.packb([[value]])
        for value in [
            *(msgpack.Timestamp(1), msgpack.ExtType(1, b"x"), [1, tag(1)], {"a": tag(1)}, [tag(99)], [tag(0)]),
            *([tag(0), 1, 2], [tag(2), 1], [tag(3), []], [tag(6), 2**40], [tag(9), 2024, 13, 1], [tag(14), "x"]),
        ]
    ),
]


@pytest.mark.parametrize("data", CORRUPT, ids=range(len(CORRUPT)))
@pytest.mark.parametrize("lenient", [False, True])
def test_corrupt_call_is_unreadable(data, lenient):
    with pytest.raises(Unreadable):
        codec.decode_call(data, lenient=lenient)


def test_false_lengths_allocate_little():
    data = (b"\xdd" + (1_000_000).to_bytes(4)) * 1000 + bytes(1_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(Unreadable):
            codec.decode(data)
        assert tracemalloc.get_traced_memory()[1] < 4 * len(data)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("key", ["Mars/Olympus", "../../etc/passwd", "/etc/passwd", "Europe"])
def test_zone_that_this_host_lacks_is_an_unknown_type(key):
    with pytest.raises(UnknownType, match="tzdata"):
        codec.decode(msgpack.packb([tag(13), key]))


def test_stored_name_is_never_imported():
    data = msgpack.packb([tag(0), "this.Zen", {"a": 1}])
    with pytest.raises(UnknownType, match="this.Zen"):
        codec.decode(data)
    assert codec.decode(data, lenient=True) == Foreign("this.Zen", {"a": 1})
    assert "this" not in sys.modules


@st.composite
def damaged(draw):
    data = bytearray(codec.encode_call(draw(st.lists(st.sampled_from(EDGES), min_size=1, max_size=4)), {}))
    at = draw(st.integers(0, len(data)))
    data[at : at + draw(st.integers(0, 2))] = draw(st.binary(max_size=2))
    return bytes(data)


forged = st.recursive(
    st.none() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text(max_size=3) | st.binary(max_size=3),
    lambda inner: st.builds(lambda code, parts: [tag(code), *parts], st.integers(0, 25), st.lists(inner, max_size=4)),
    max_leaves=6,
).map(lambda value: msgpack.packb([[value]]))


@settings(thorough, max_examples=600)
@given(st.binary() | damaged() | forged)
def test_any_bytes_are_unreadable_or_can_be_shown(data):
    with suppress(Unreadable):
        assert dumps(to_json(codec.decode_call(data, lenient=True)), allow_nan=False, ensure_ascii=False).encode()


def test_value_deeper_than_rerail_writes_can_be_shown():
    assert '"..."' in dumps(to_json(codec.decode(b"\x91" * 1000 + b"\x01")))


def test_display_form_is_readable():
    value = {(1, 2): b"\xff", "at": date(2024, 5, 6), 3: [float("nan"), Decimal("1.50"), Foreign("a.B", {"c": {1}})]}
    assert to_json(value) == {
        "[1, 2]": r"b'\xff'",
        "at": "2024-05-06",
        "3": ["nan", "1.50", {"$type": "a.B", "value": {"c": [1]}}],
    }


def test_threads_do_not_mix_their_values():
    def travel(n):
        value = [2**70 + n] * 200  # each of these runs Python code in the middle of packing
        return all(codec.decode(codec.encode(value)) == value for _ in range(50))

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(travel, range(8)))


def test_exception_from_a_signal_handler_passes_through_and_spoils_nothing():
    class Alarm(Exception):
        pass

    def ring(*_):
        raise Alarm

    value = [(2**70, date.max)] * 100
    previous = signal.signal(signal.SIGVTALRM, ring)
    try:
        for _ in range(30):
            with pytest.raises(Alarm):
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.001)
                while True:
                    assert codec.decode(codec.encode(value)) == value
    finally:
        signal.signal(signal.SIGVTALRM, previous)
