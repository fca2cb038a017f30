"""Gives schemathesis each route's credential, and keeps what it makes up inside the scratch home."""
import json
import os

import requests
import schemathesis

CREDENTIALS = json.loads(os.environ["GAIAD_TEST_CREDENTIALS"])


def authorization(scheme):
    return {"Authorization": "Bearer " + CREDENTIALS[scheme]}


@schemathesis.hook
def before_call(ctx, case, kwargs):
    schemes = [name for choice in case.operation.definition.raw.get("security", []) for name in choice]
    scheme = next((name for name in schemes if name in CREDENTIALS), "default")
    case.headers = {**(case.headers or {}), **authorization(scheme)}
    if not isinstance(case.body, dict):
        return
    for address in ("server", "base_url", "listen"):
        case.body.pop(address, None)
    for file in ("path", "tls_cert", "tls_key"):
        if isinstance(case.body.get(file), str):
            case.body[file] = os.path.join(os.environ["HOME"], case.body[file].replace("/", "_"))
    if isinstance(case.body.get("sink"), str):
        case.body["sink"] = "stdout"


@schemathesis.hook
def after_call(ctx, case, response):
    """A lease that was kept would have every later request wait for it."""
    if case.operation.path.endswith("/models/lease") and response.status_code == 200:
        lease = json.loads(response.text.splitlines()[-1]).get("lease_id")
        requests.post(f"{response.request.url.split('?')[0]}/{lease}/release", headers=authorization("default"), timeout=10)


@schemathesis.check
def no_500(ctx, response, case):
    """502 and 503 are in the document, for a part that is not there."""
    assert response.status_code != 500, "a 500"
