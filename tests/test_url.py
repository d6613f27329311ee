import traceback
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rerail.errors import SettingsError
from rerail.store.url import SCHEMES, Login, Node, parse_url, redact

quick = settings(max_examples=300, derandomize=True, deadline=None, database=None)
FORMS = [
    "redis://{login}@cache.example:6380/2",
    "rediss://{login}@cache.example?ssl_ca_certs=/ca.pem",
    "unix://{login}@/run/redis.sock?db=1",
    "redis+sentinel://{login}@a.example:1,b.example/jobs/3",
    "rediss+cluster://{login}@a.example:1,[::1]:2",
]


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("redis://cache", "redis://cache:6379/0"),
        (" REDIS://cache:1/\n", "redis://cache:1/0"),
        ("redis://my_cache.example.:1?db=4", "redis://my_cache.example.:1/4"),
        ("rediss://u:p@[::1]:7000/15", "rediss://[::1]:7000/15"),
        ("redis://:p@ss@cache/1", "redis://cache:6379/1"),
        ("unix:///run/redis.sock?db=2&password=p", "unix:///run/redis.sock?db=2"),
        ("redis+sentinel://a, b:1/jobs?sentinel_password=p", "redis+sentinel://a:26379,b:1/jobs/0"),
        ("redis+cluster://a,b:1/0", "redis+cluster://a:6379,b:1"),
    ],
)
def test_url_is_read_and_shown_without_secrets(url, shown):
    assert redact(url) == shown


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("cache:6379", "must start with"),
        ("http://:hunter2@cache", "must start with"),
        ("redis://", "host"),
        ("redis://:hunter2", "host"),
        ("redis://user:hunter2", "port"),
        ("redis://:hunter2#x@cache", "%23"),
        ("redis://user:123/hunter2@cache", "%2F"),
        ("redis://user:123?hunter2@cache", "%3F"),
        ("redis://cache?password=a&hunter2", "%26"),
        ("redis://:hunter2%ff@cache", "UTF-8"),
        ("redis://:hunter2@cache/abc", "database"),
        ("redis://cache/1/2", "database"),
        ("redis://cache/1?db=2", "twice"),
        ("redis://:hunter2@cache?password=other", "twice"),
        ("redis://cache:0", "port"),
        ("redis://cache:65536", "port"),
        ("redis://ca\nche", "control character"),
        ("redis://a,b", "several hosts"),
        ("redis://cache?socket_timeout=1", "unknown option"),
        ("redis://cache?ssl_ca_certs=/ca.pem", "unknown option"),
        ("rediss://cache?ssl_check_hostname=maybe", "true or false"),
        ("rediss://cache?ssl_cert_reqs=optional", "required or none"),
        ("rediss://cache?ssl_keyfile=/key.pem", "ssl_certfile"),
        ("unix://run/redis.sock", "whole path"),
        ("redis+sentinel://a,b", "service"),
        ("redis+cluster://a,b/1", "only database 0"),
    ],
)
def test_doubtful_url_is_refused_with_advice_and_without_its_password(url, advice):
    with pytest.raises(SettingsError, match=advice) as refusal:
        parse_url(url)
    assert "hunter2" not in "".join(traceback.format_exception(refusal.value)) + redact(url)


def test_tls_checks_certificate_and_host_name_unless_told_otherwise():
    assert parse_url("rediss://cache").tls == {"ssl_cert_reqs": "required", "ssl_check_hostname": True}
    assert parse_url("rediss://cache?ssl_cert_reqs=CERT_NONE").tls == {
        "ssl_cert_reqs": "none",
        "ssl_check_hostname": False,
    }


def test_option_is_unescaped_once():
    assert parse_url("redis://cache?password=a%2541+b").login.password == "a%41+b"


@quick
@given(st.sampled_from(FORMS), st.text(min_size=1), st.text(min_size=1))
def test_any_escaped_login_arrives_unchanged(form, username, password):
    url = form.format(login=f"{quote(username, safe='')}:{quote(password, safe='')}")
    assert parse_url(url).login == Login(username, password)
    assert redact(url) == redact(form.format(login=":x"))


@quick
@given(st.sampled_from(FORMS), st.lists(st.sampled_from([*"#/?@:,&=%[] 1", "SECRET", "db=", "password=", "://"])))
def test_unescaped_password_never_changes_the_server_and_is_never_shown(form, pieces):
    url = form.format(login="user:" + "".join(pieces))
    try:
        address = parse_url(url)
    except SettingsError as error:
        shown = str(error)
    else:
        shown = repr(address)
        assert str(address) == redact(form.format(login=":x"))
    assert "SECRET" not in shown + redact(url)


@quick
@given(st.sampled_from(list(SCHEMES)), st.text() | st.text("ab1.:/,@?=%[]"))
def test_any_text_is_read_or_refused_as_a_setting(scheme, rest):
    try:
        address = parse_url(f"{scheme}://{rest}")
    except SettingsError as error:
        assert str(error).startswith("The Redis URL")
    else:
        assert address.nodes and all(isinstance(node, Node) and node.host for node in address.nodes)
