"""A call that a task can't take fails in the producer."""

from functools import wraps

import pytest

from rerail.signature import Signature


def send(account, /, to, copies=1, *, subject): ...


def test_positional_names_are_listed():
    assert Signature("send", send).names == ("account", "to", "copies")


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        (("secret",), {"subject": "secret"}, "missing a required argument: 'to'"),
        (("secret", 2), {}, "'subject'"),
        (("secret", 2), {"subjcet": "secret"}, "no parameter 'subjcet'. Did you mean 'subject'"),
        (("secret", 2, 3, 4), {"subject": 1}, r"4 given, and it takes \(account, to, copies\)"),
        (("secret", 2), {"to": 2, "subject": 1}, "multiple values for argument 'to'"),
        ((), {"account": 1, "to": 2, "subject": 1}, "'account'"),
    ],
)
def test_call_that_does_not_fit_names_task_and_argument_but_no_value(args, kwargs, message):
    signature = Signature("mail.send", send)
    signature.check((1, 2), {"subject": 3})
    for _ in range(2):
        with pytest.raises(TypeError, match=f"'mail.send'.*{message}") as caught:
            signature.check(args, kwargs)
        assert "secret" not in str(caught.value)


def test_decorator_that_passes_arguments_on_is_seen_through():
    with pytest.raises(TypeError, match="'account'"):
        Signature("send", wraps(send)(lambda *args, **kwargs: None)).check((), {})


def test_decorator_that_supplies_an_argument_is_checked_by_its_own_parameters():
    signature = Signature("send", wraps(send)(lambda to: None))
    signature.check(("a",), {})
    assert signature.names == ("to",)
