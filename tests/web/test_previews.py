import json
from collections import Counter, OrderedDict, deque
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from rerail.codec import Codec, to_json
from rerail.errors import Unreadable
from rerail.web.previews import _Previews

CHARACTERS = 500
MANY = range(5000)


@dataclass
class Report:
    rows: list


LARGE = {
    "list": [{"a": number} for number in MANY],
    "empty lists": [[] for _ in MANY],
    "rows": [(number, "é") for number in MANY],
    "set": set(MANY),
    "deque": deque(MANY, 9999),
    "dict": {number: [number] for number in MANY},
    "ordered": OrderedDict((str(number), number) for number in MANY),
    "counter": Counter(MANY),
    "times": [datetime(2024, 6, 1, tzinfo=ZoneInfo("America/Argentina/Buenos_Aires"))] * 5000,
    "wide characters": ["🚂" * 40] * 5000,
    "object": Report([Report([number]) for number in MANY]),
    "nested": {"before": 1, "rows": {7: ([list(MANY)] * 3,)}, "after": 2},
}


def written(value):
    return json.dumps(to_json(value), ensure_ascii=False)


@pytest.mark.parametrize("value", LARGE.values(), ids=LARGE)
def test_only_the_start_of_a_large_value_is_decoded_and_it_reads_the_same(value):
    codec, previews = Codec(), _Previews(4 * CHARACTERS)
    codec.register(Report)
    call, result = codec.encode_call([value], {"a": value}, {"meta": {"a": value}}), codec.encode(value)
    wholes = *Codec().decode_call(call, lenient=True), Codec().decode(result, lenient=True)
    starts = *previews.decode_call(call, lenient=True), previews.decode(result, lenient=True)
    for whole, start in zip(map(written, wholes), map(written, starts), strict=True):
        assert start[:CHARACTERS] == whole[:CHARACTERS]
        assert len(start) < len(whole) / 2


@pytest.mark.parametrize(
    "data", [b"\x91\xdd\xff\xff\xff\xff\x00", b"\x91" * 900 + b"\xda\x03\x00", b"\xc1", b"\x91\x90"], ids=len
)
def test_corrupt_arguments_are_unreadable(data):
    with pytest.raises(Unreadable):
        _Previews(0).decode_call(data + b"\xc1" * 1000)
