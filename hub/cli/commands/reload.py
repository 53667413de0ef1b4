"""`livehub reload`: has a running hub read its settings file again."""

from hub.cli.display.terminal import print_json, say
from hub.cli.options import AsJson
from hub.cli.remote import LOCAL, Remote
from hub.wire.status import Reloaded


def reload(*, json: AsJson = False, remote: Remote = LOCAL) -> None:
    """Have the hub read its settings file again. A bad file changes nothing.

    Each hub of a cluster has its own file, so reload each.
    """
    done = remote.request("POST", "/api/reload", Reloaded)
    if json:
        print_json(done)
        return
    say(f"Reloaded the hub at {remote.base_url}.")
    if done.needs_restart:
        say(f"These change only at a restart: {', '.join(done.needs_restart)}.")
