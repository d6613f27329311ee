"""Users' own classes travel exactly, and only those that the app has named."""

from __future__ import annotations

import enum
import ipaddress
import subprocess
import sys
import threading
from dataclasses import InitVar, dataclass, field, make_dataclass
from datetime import datetime
from fractions import Fraction
from functools import cached_property, wraps
from typing import Annotated, Generic, Literal, NamedTuple, NewType, TypedDict, TypeVar

import pydantic
import pytest

from rerail.codec import MAX_DEPTH, Codec, Foreign, to_json
from rerail.errors import UnknownType

T = TypeVar("T")


def knowing(*hints):
    def task(): ...

    task.__annotations__ = {f"a{n}": hint for n, hint in enumerate(hints)}
    codec = Codec()
    codec.learn(task)
    return codec


def travel(value, *hints):
    """Between two codecs, as between two processes."""
    hints = hints or (type(value),)
    arrived = knowing(*hints).decode(knowing(*hints).encode(value))
    assert (type(arrived), repr(arrived)) == (type(value), repr(value))
    assert arrived == value
    return arrived


class Colour(enum.Enum):
    RED = object()


class Level(enum.IntEnum):
    LOW = 1


class Mode(enum.StrEnum):
    FAST = "fast"


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


@dataclass(frozen=True, slots=True)
class Line:
    sku: str
    level: Level = Level.LOW


class Point(NamedTuple):
    x: int
    mode: Mode


@dataclass
class Order:
    lines: dict[Line, Point]
    parent: Order | None = None
    notes: list[str] = field(default_factory=list, kw_only=True)


@dataclass
class Price:
    cents: int
    rate: InitVar[int]
    unset: int = field(init=False, repr=False, compare=False)

    def __post_init__(self, rate):
        self.cents *= rate
        self.label = f"{self.cents}c"

    @cached_property
    def lock(self):
        return threading.Lock()


@dataclass
class Box(Generic[T]):
    item: T


class Customer(pydantic.BaseModel, extra="allow"):
    name: str = pydantic.Field(alias="Name")
    seen: datetime
    site: pydantic.HttpUrl
    database: pydantic.PostgresDsn
    address: pydantic.IPvAnyAddress
    password: pydantic.SecretStr
    line: Line
    hidden: int = pydantic.Field(0, exclude=True)
    plan: str = "free"
    _mode: Mode | None = None

    @pydantic.field_validator("name")
    @classmethod
    def greet(cls, name):
        return f"Dear {name}"


class Page(pydantic.BaseModel, Generic[T]):
    items: list[T]


class Envelope(TypedDict):
    line: Line


type Lines = list[Line | Lines]
LineId = NewType("LineId", Line)
Bound = TypeVar("Bound", bound="Line")


@pytest.mark.parametrize("value", [Colour.RED, Level.LOW, Mode.FAST, Access(0), Access(3), Access(9), ~Access.READ])
def test_enum_member_arrives_as_itself(value):
    assert travel(value) is value


def test_nested_dataclasses_and_named_tuples_arrive():
    order = Order({Line("a"): Point(1, Mode.FAST)}, Order({}), notes=["x"])
    assert travel(order).parent == Order({})


def test_dataclass_is_not_initialised_twice():
    price = Price(5, rate=2)
    assert price.lock
    assert vars(travel(price)) == {"cents": 10, "label": "10c"}


@pytest.mark.parametrize("decorate", [dataclass, dataclass(slots=True), pydantic.dataclasses.dataclass])
def test_field_that_init_leaves_out_arrives_as_it_was_set(decorate):
    @decorate
    class Tally:
        count: int = field(init=False, default=0)
        seen: list[int] = field(init=False, default_factory=list)

    tally = travel(Tally())
    tally.count, tally.seen = 2, [1]
    assert (travel(tally).count, travel(tally).seen) == (2, [1])


def test_private_attribute_arrives_or_its_argument_is_refused():
    class Session(pydantic.BaseModel):
        _seen: list[object] = pydantic.PrivateAttr(default_factory=list)

    session = Session()
    session._seen.append((1, 2))
    assert travel(session)._seen == [(1, 2)]
    session._seen.append(threading.Lock())
    with pytest.raises(TypeError, match="Argument 'session' can't be sent: _thread.lock"):
        knowing(Session).encode_call((), {"session": session})


def test_generic_classes_arrive():
    assert travel(Box[Line](Line("a")), "Box[Line]").item == Line("a")
    assert travel(Page[Line](items=[Line("a")]), "Page[Line]").items == [Line("a")]
    assert travel(Page(items=[1]), "Page[int]").items == [1]
    assert travel(pydantic.RootModel[list[Line]]([Line("a")])).root == [Line("a")]


def test_model_arrives_whole_and_is_not_validated_twice():
    customer = Customer(
        Name="Ann",
        seen="2024-05-06T07:08:09+02:00",
        site="https://example.com/a",
        database="postgres://a:1,b:2/c",
        address="::1",
        password="secret",
        line={"sku": "a"},
        hidden=3,
        more=(1,),
    )
    customer._mode = Mode.FAST
    arrived = travel(customer)
    assert (arrived.name, arrived.hidden, arrived.more, arrived._mode) == ("Dear Ann", 3, (1,), Mode.FAST)
    assert (arrived.address, arrived.password.get_secret_value()) == (ipaddress.ip_address("::1"), "secret")
    assert arrived.model_fields_set == customer.model_fields_set
    assert "secret" not in str(to_json(arrived))


@pytest.mark.parametrize(
    "hint",
    [
        *(Lines, LineId, Bound, Envelope, Annotated[Line, "x"], list["Line"], tuple[Line, ...] | None),
        *("dict[str, 'Line']", "Missing[Line] | Missing.Thing", Literal[Level.LOW]),
    ],
    ids=str,
)
def test_class_is_found_inside_any_annotation(hint):
    assert travel(Level.LOW, "Missing", hint) is Level.LOW


def test_class_defined_after_its_task_is_found(monkeypatch):
    codec = knowing("Later")
    later = make_dataclass("Later", ["a"])
    with pytest.raises(TypeError):
        codec.encode(later(1))
    monkeypatch.setitem(globals(), "Later", later)
    assert codec.decode(codec.encode(later(1))) == later(1)


def test_local_class_in_a_decorated_tasks_annotations_is_found():
    @dataclass
    class Local:
        a: int

    def task() -> Local: ...

    codec = Codec()
    codec.learn(wraps(task)(lambda: task()))
    assert codec.decode(codec.encode(Local(1))) == Local(1)


def test_subclass_that_no_annotation_names_is_refused():
    class Rush(Order):
        pass

    with pytest.raises(TypeError, match="Argument 'order'.*Rush.*register_type"):
        knowing(Order).encode_call((Rush({}),), {}, names=["order"])


def test_objects_that_could_not_be_restored_are_refused():
    @dataclass
    class Failure(Exception):
        code: int

    incomplete = Order({})
    del incomplete.lines
    for value in (Failure(1), incomplete, Page.model_construct(), Box(threading.Lock())):
        with pytest.raises(TypeError, match="The result can't be sent"):
            knowing(type(value)).encode(value)


def test_objects_nest_up_to_the_limit():
    value = 1
    for _ in range(MAX_DEPTH):
        value = Box(value)
    codec = knowing(Box)
    assert codec.decode(codec.encode(value)) == value
    with pytest.raises(TypeError, match="levels deep"):
        codec.encode(Box(value))


def test_unknown_class_is_an_error_or_a_stand_in():
    data = knowing(Line).encode_call(({Line("a")},), {})
    with pytest.raises(UnknownType, match="Line|Level"):
        Codec().decode_call(data)
    level = Foreign(f"{__name__}.Level", "LOW")
    assert Codec().decode_call(data, lenient=True)[0] == [{Foreign(f"{__name__}.Line", {"sku": "a", "level": level})}]


def as_dataclass(**fields):
    return make_dataclass("Thing", [(name, int) if v is ... else (name, int, v) for name, v in fields.items()])


def as_model(**fields):
    return pydantic.create_model("Thing", **{name: (int, default) for name, default in fields.items()})


@pytest.mark.parametrize("release", [as_dataclass, as_model])
def test_class_may_gain_a_field_with_a_default_but_not_change_otherwise(release):
    old, new = release(a=...), release(a=..., b=2)
    data = knowing(old).encode(old(a=1))
    assert knowing(new).decode(data) == new(a=1, b=2)
    with pytest.raises(UnknownType, match="lacks the field 'b'"):
        knowing(release(a=..., b=...)).decode(data)
    with pytest.raises(UnknownType, match="has the field 'a'"):
        knowing(release(b=2)).decode(data)


def test_enum_member_that_this_release_lacks_is_an_unknown_type():
    new, old = enum.Enum("Plan", "FREE PAID"), enum.Enum("Plan", "FREE")
    with pytest.raises(UnknownType, match="Plan"):
        knowing(old).decode(knowing(new).encode(new.PAID))


def test_class_never_arrives_as_another_of_the_same_name():
    first, second = as_dataclass(a=...), as_dataclass(a=...)
    codec = knowing(first, second)
    assert codec.decode(codec.encode(second(1))) == second(1)
    with pytest.raises(TypeError, match="taken its name"):
        codec.encode(first(1))


def test_registered_functions_carry_any_class():
    codec = Codec()
    codec.register(Fraction, Fraction.as_integer_ratio, lambda pair: Fraction(*pair))
    codec.register(Order)
    value = {Fraction(1, 3): Order({Line("a"): None})}
    assert codec.decode(codec.encode(value)) == value


def test_registered_functions_win_over_annotations():
    codec = knowing(Order)
    codec.register(Line, lambda line: line.sku, lambda sku: Line(sku.upper()))
    assert codec.decode(codec.encode(Order({Line("a"): 1}))) == Order({Line("A"): 1})


def test_failing_functions_are_reported_without_the_value():
    def fail(value):
        raise ValueError("secret")

    sender, broken = Codec(), Codec()
    sender.register(Fraction, str, Fraction)
    broken.register(Fraction, fail, fail)
    with pytest.raises(
        TypeError, match="^Argument 1 can't be sent: the encode function of Fraction raised ValueError.$"
    ):
        broken.encode_call((Fraction(1),), {})
    with pytest.raises(UnknownType, match="Fraction no longer fits its class: ValueError was raised.$"):
        broken.decode(sender.encode(Fraction(1)))


@pytest.mark.parametrize("arguments", [(Fraction,), (Fraction, str), (Line, None, str), (tuple, list, tuple), (1,)])
def test_unusable_registration_is_refused(arguments):
    with pytest.raises(ValueError, match="regist"):
        Codec().register(*arguments)


def test_class_of_a_script_is_known_to_a_process_that_imports_the_script(tmp_path):
    (tmp_path / "shop.py").write_text(
        "import enum\nfrom rerail.codec import Codec\n"
        "class Plan(enum.Enum): FREE = 1\n"
        "codec = Codec()\ncodec.register(Plan)\n"
        "if __name__ == '__main__':\n"
        "    import shop\n"
        "    print(shop.codec.decode(codec.encode(Plan.FREE)) is shop.Plan.FREE)\n"
    )
    assert subprocess.check_output([sys.executable, "shop.py"], cwd=tmp_path, text=True) == "True\n"
