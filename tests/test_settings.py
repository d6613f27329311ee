import os
import re
import tomllib
from pathlib import Path

import pytest

from rerail import settings as settings_module
from rerail.errors import SettingsError
from rerail.host import usable_cpus
from rerail.settings import SETTINGS, Settings, adopt, load_settings, settings_for_app
from rerail.sources import misspelt_variables

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def nothing_set(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("RERAIL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(settings_module, "_adopted", None)
    monkeypatch.chdir(tmp_path)


def refusal(*arguments):
    with pytest.raises(SettingsError) as caught:
        load_settings(*arguments)
    return str(caught.value)


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path, monkeypatch):
    Path("rerail.toml").write_text("workers = 3\nconcurrency = 3\nmax_jobs = 3")
    monkeypatch.setenv("RERAIL_WORKERS", "5")
    monkeypatch.setenv("RERAIL_CONCURRENCY", "5")
    settings = load_settings({"workers": "7", "concurrency": None, "queues": ()})
    assert [(getattr(settings, name), settings.source(name)) for name in ("workers", "concurrency", "max_jobs")] == [
        (7, "--workers"),
        (5, "RERAIL_CONCURRENCY"),
        (3, str(tmp_path / "rerail.toml")),
    ]
    assert settings.source("queues") == "the default"


def test_the_file_is_chosen_by_flag_then_variable_then_working_directory(monkeypatch):
    for name in ("rerail", "variable", "flag"):
        Path(f"{name}.toml").write_text(f"namespace = '{name}-file'")
    assert load_settings().namespace == "rerail-file"
    monkeypatch.setenv("RERAIL_CONFIG", "variable.toml")
    assert load_settings().namespace == "variable-file"
    assert load_settings({}, "flag.toml").namespace == "flag-file"
    assert re.search("--config.*missing.toml: No such file", refusal({}, "missing.toml"))


@pytest.mark.parametrize(
    ("name", "text", "meaning"),
    [
        ("queues", "a, b", ("a", "b")),
        ("queues", "b a,,b,", ("b", "a")),
        ("metrics", "false", None),
        ("metrics", "OFF", None),
        ("metrics", "9000", ("127.0.0.1", 9000)),
        ("metrics", ":9000", ("0.0.0.0", 9000)),
        ("metrics", "[::1]:9000", ("::1", 9000)),
        ("wait_for_replica", "False", False),
        ("max_jobs", "0", None),
        ("max_memory", "512Mi", 512 << 20),
        ("keep_dead", "30 days", 30 * 86400),
        ("keep_finished", "0", 0),
        ("keep_finished", "forever", None),
        ("log_level", "WARN", "warning"),
        ("workers", " 4\n", 4),
        ("namespace", "", "rerail"),
        ("lease_timeout", "  ", 15),
        ("redis_password", " pass word ", " pass word "),
    ],
)
def test_variables_have_their_evident_meaning(monkeypatch, name, text, meaning):
    monkeypatch.setenv(f"RERAIL_{name.upper()}", text)
    assert getattr(load_settings(), name) == meaning


def test_the_file_takes_native_values_and_text_alike():
    text = 'metrics = false\r\nqueues = ["a", "b"]\r\nlease_timeout = 2.5\r\nworkers = "3"\r\nmax_payload = 4096'
    Path("rerail.toml").write_text(text, encoding="utf-8-sig")
    assert load_settings() == Settings(metrics=None, queues=("a", "b"), lease_timeout=2.5, workers=3, max_payload=4096)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("workers = 0", "whole number from 1"),
        ("workers = true", "whole number"),
        ("concurrency = 2.5", "whole number"),
        ("lease_timeout = nan", "between 0 seconds"),
        ("lease_timeout = '10ms'", "at least 1s"),
        ("shutdown_timeout = 'soon'", "isn't a duration"),
        ("keep_dead = 'off'", "isn't a duration"),
        ("keep_dead = 0", "at least"),
        ("max_memory = 512", "a bare number is bytes"),
        ("queue_order = 'strcit'", "Did you mean 'strict'"),
        ("queues = ['a', '{b}']", "letters, digits"),
        ("metrics = 'localhost'", "host:port"),
        ("metrics = 70000", "host:port"),
        ("redis_url = 'http://localhost'", "redis"),
        ("worker = 2", "Did you mean 'workers'"),
        ("lease-timeout = 20", "Did you mean 'lease_timeout'"),
    ],
)
def test_a_bad_line_names_the_setting_the_file_and_the_fix(tmp_path, line, advice):
    Path("rerail.toml").write_text(line)
    message = refusal()
    assert line.split()[0] in message
    assert str(tmp_path / "rerail.toml") in message
    assert advice in message


@pytest.mark.parametrize(
    ("content", "advice"),
    [(b"[rerail]\nworkers = 2", "top level"), (b"\nlease_timeout = 15s", "line 2"), (b"\xff\xfea\x00", "UTF-8")],
)
def test_a_file_in_another_shape_is_refused_with_the_cause(content, advice):
    Path("rerail.toml").write_bytes(content)
    assert advice in refusal()


def test_only_near_misses_among_unknown_variables_are_pointed_out(monkeypatch):
    for name in ("REDIS_PORT", "REDIS_PORT_6379_TCP", "METRICS_PORT", "METRICS_SERVICE_HOST", "COLOUR", "WORKER"):
        monkeypatch.setenv(f"RERAIL_{name}", "tcp://10.0.0.1:6379")
    assert load_settings() == Settings()
    assert misspelt_variables(SETTINGS) == [
        "RERAIL_WORKER isn't a setting and is ignored. Did you mean RERAIL_WORKERS?"
    ]


def test_secrets_stay_out_of_reprs_and_errors():
    settings = load_settings({"redis_url": "redis://:hunter2@a", "redis_password": "hunter2", "web_token": "hunter2"})
    with pytest.raises(SettingsError) as contradiction:
        settings.with_app("redis://:hunter22@a", None)
    shown = [repr(settings), str(contradiction.value), refusal({"redis_url": "redis://:hunter2#@a"})]
    shown += [refusal({"web_token": "hunter2 x"}), refusal({"redis_password": ["hunter2"]})]
    assert "hunter2" not in "".join(shown)


def test_a_password_file_is_read_without_its_line_break():
    Path("password").write_text(" secret \n")
    assert load_settings({"redis_password_file": "password"}).redis_password == " secret "
    assert "different passwords" in refusal({"redis_password_file": "password", "redis_password": "other"})
    assert "--redis-password-file" in refusal({"redis_password_file": "missing"})


def test_a_password_file_may_have_blank_lines_but_nothing_else():
    Path("password").write_text("\nsecret\n \n\n", encoding="utf-8-sig", newline="\r\n")
    assert load_settings({"redis_password_file": "password"}).redis_password == "secret"
    for content in (b"# production\nsecret\n", "secret".encode("utf-16-le")):
        Path("password").write_bytes(content)
        assert "only the password" in refusal({"redis_password_file": "password"})


def test_an_empty_password_file_sets_no_password():
    Path("password").write_text("\n")
    assert load_settings({"redis_password_file": "password"}).redis_password is None


def test_paths_in_the_file_start_from_the_file(tmp_path):
    Path("etc").mkdir()
    Path("etc/pool.toml").write_text("directory = '../code'")
    assert load_settings({}, "etc/pool.toml").directory == str(tmp_path / "code")
    assert load_settings({"directory": "code"}, "etc/pool.toml").directory == str(tmp_path / "code")


def test_the_directory_keeps_the_link_that_it_was_entered_by(tmp_path, monkeypatch):
    Path("release").mkdir()
    Path("current").symlink_to("release")
    monkeypatch.chdir("current")
    assert Settings().directory == str(tmp_path / "release")
    monkeypatch.setenv("PWD", str(tmp_path / "current"))
    assert Settings().directory == str(tmp_path / "current")


def test_the_app_replaces_defaults_but_may_not_contradict_what_is_set(monkeypatch):
    monkeypatch.setenv("RERAIL_NAMESPACE", "shop")
    settings = load_settings().with_app("redis://elsewhere/1", "shop")
    assert (settings.redis_url, settings.source("redis_url")) == ("redis://elsewhere/1", "App(...)")
    with pytest.raises(SettingsError, match=r"shop from RERAIL_NAMESPACE, but blog from App\(\.\.\.\)"):
        load_settings().with_app(None, "blog")


def test_two_spellings_of_one_address_do_not_contradict():
    settings = load_settings({"redis_url": "redis://cache"}).with_app("redis://cache:6379/0", None)
    assert settings.redis_url == "redis://cache:6379/0"


def test_an_app_sees_adopted_flags_under_its_own_values():
    adopt(load_settings({"namespace": "flagged", "max_payload": "1KB"}))
    assert settings_for_app(None, None).namespace == "flagged"
    assert (settings_for_app(None, "own").namespace, settings_for_app(None, "own").max_payload) == ("own", 1024)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({}, "No app is set"),
        ({"app": "a:b", "directory": "missing"}, r"directory \(from --directory\)"),
        ({"app": "a:b", "queue_order": "strict"}, r"queue_order \(from --queue-order\) is strict, but queues"),
    ],
)
def test_a_pool_refuses_settings_that_a_producer_can_live_with(flags, cause):
    settings = load_settings(flags)
    with pytest.raises(SettingsError, match=cause):
        settings.check_for_pool()


@pytest.mark.parametrize(
    ("files", "most"),
    [
        ({"self": "0::/a/b", "a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000"}, 1),
        ({"self": "0::/", "cpu.max": "150000 100000"}, 2),
        ({"self": "0::/", "cpu.max": "max 100000"}, 10**6),
        ({"self": "3:cpu,cpuacct:/pod", "cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"self": "3:cpu:/", "cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 10**6),
    ],
)
def test_the_default_number_of_workers_respects_a_cgroup_quota(tmp_path, files, most):
    for name, content in files.items():
        path = tmp_path / ("proc/self/cgroup" if name == "self" else f"sys/fs/cgroup/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    assert usable_cpus(tmp_path) == min(most, len(os.sched_getaffinity(0)))


def test_the_example_file_shows_every_setting_with_its_real_default():
    lines = re.findall(r"^(?:# )?(\w+ = .*)$", (ROOT / "config/rerail.toml").read_text(), re.MULTILINE)
    assert tomllib.loads("\n".join(lines)).keys() == SETTINGS.keys()
    Path("rerail.toml").write_text("\n".join(line for line in lines if "for example" not in line))
    assert load_settings() == Settings(app="myapp:app")


def test_the_documented_table_is_the_one_in_the_code():
    rows = re.findall(r"^\| `(\w+)` \| `?(.*?)`? ?\| (.*) \|$", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    assert rows == [(name, setting.default, setting.help) for name, setting in SETTINGS.items()]
