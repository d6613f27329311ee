"""Every script is safe to send twice: the tours hold though the first reply to each of their calls is lost."""

from pathlib import Path

from rerail.store.scripts import FOLDER, script
from rerail.store.store import Store
from tests.store.audit import audit
from tests.store.rig import Rig
from tests.store.tours import TOURS
from tests.support.proxy import Proxy


def run_with_lost_replies(server, tour):
    """Returns the names of the scripts that it ran."""
    server.ask("FLUSHALL")
    sent = []

    class Unlucky(Store):
        def call(self, name, *args, **options):
            call = super().call(name, *args, **options)
            sent.append(name)
            proxy.drop_reply(call.script.sha)
            return call

    for name in scripts():
        server.ask("SCRIPT", "LOAD", script(name).source)  # or the first call would go by its source, not its hash
    with Proxy(server.port) as proxy:
        rig = Rig(proxy.url, lambda link: Unlucky(link, "rerail"))
        tour(rig)
        audit(rig.store, rig.queue)
        rig.store.link.close()
        assert proxy.dropped == len(sent)
    return set(sent)


def scripts():
    return {path.stem for path in Path(FOLDER).glob("*.lua")}


def test_every_script_is_safe_when_its_reply_is_lost(store_server):
    assert set().union(*(run_with_lost_replies(store_server, tour) for tour in TOURS)) == scripts()
