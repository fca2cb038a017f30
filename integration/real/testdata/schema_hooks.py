"""Gives schemathesis each route's credential, and keeps what it makes up inside the scratch home."""
import json
import os

import requests
import schemathesis
from schemathesis.specs.openapi.checks import response_schema_conformance

CREDENTIALS = json.loads(os.environ["GAIAD_TEST_CREDENTIALS"])


def authorization(scheme):
    return {"Authorization": "Bearer " + CREDENTIALS[scheme]}


def name_a_real(fields, name, real):
    """Lets about half of the requests past the refusal of an unknown name."""
    if fields and isinstance(fields.get(name), str) and sum(map(ord, fields[name])) % 2 == 0:
        fields[name] = real


@schemathesis.serializer("application/jsonl")
def json_lines(ctx, value):
    return json.dumps(value, default=repr).encode() + b"\n"


@schemathesis.hook
def before_call(ctx, case, kwargs):
    schemes = [name for choice in case.operation.definition.raw.get("security", []) for name in choice]
    scheme = next((name for name in schemes if name in CREDENTIALS), "default")
    case.headers = {**(case.headers or {}), **authorization(scheme)}
    for name in ("id", "agent"):
        if "/agents/" in case.operation.path or name == "agent":
            name_a_real(case.path_parameters, name, "gaia")
    if not isinstance(case.body, dict):
        return
    name_a_real(case.body, "model", "tiny-a")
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


@schemathesis.check
def body_conformance(ctx, response, case):
    """The document describes a stream as the array of its events, which schemathesis takes for one event. The tours check those."""
    if "text/event-stream" not in response.headers.get("content-type", [""])[0]:
        response_schema_conformance(ctx, response, case)
