import pytest

from harness.models.support import using
from vendor_server import DIALECTS, VendorServer

every_vendor = pytest.mark.parametrize("vendor", DIALECTS)
CALL = [("find_orders", {"limit": 2})]


def served(vendor, script, act, *, edit=lambda reply: reply, name=None, **options):
    """What `act` makes of the model, and the server."""
    with VendorServer(vendor, script, edit) as server:
        spec = f"{vendor}/{name}" if name else server.spec
        return using(spec, act, base_url=server.address, **options), server


def ended(reason):
    """Sets why a reply ended, in any vendor's form."""

    def edit(reply):
        if "output" in reply and "stopReason" not in reply:
            return reply | {"status": "incomplete", "incomplete_details": {"reason": reason}}
        holder = (reply.get("choices") or reply.get("candidates") or [reply])[0]
        [name] = holder.keys() & {"finish_reason", "finishReason", "stop_reason", "stopReason"}
        holder[name] = reason
        return reply

    return edit
