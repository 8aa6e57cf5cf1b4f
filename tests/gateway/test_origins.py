"""`serve.allow_origins`: the requests that a browser makes for a page, and how an origin may be written."""

import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
import yaml

from console.errors import InputError
from console.tuning.policy_file import Dumper, _sections
from tests.support.gateway import Gateway
from tests.support.server import reply

PAGE, OTHER = "https://app.example", "https://other.example"
ALLOW = "access-control-allow-origin"
ASKED = "authorization,content-type,x-stainless-lang,x-cloudedge-session,x-cloudedge-private"
PREFLIGHT = {
    "access-control-request-method": "POST",
    "access-control-request-headers": ASKED,
    "access-control-request-private-network": "true",
}


def sent(gateway, origin, method="POST", path="/v1/responses", body=None, **headers):
    """The status and the headers of the reply."""
    with closing(HTTPConnection("127.0.0.1", urlsplit(gateway.url).port, timeout=30)) as connection:
        data = json.dumps({"input": "Hi"} | (body or {})) if method == "POST" else None
        connection.request(method, path, data, headers | {"origin": origin})
        response = connection.getresponse()
        response.read()
        return response.status, response.headers


@pytest.mark.parametrize("token", ["", "letmein"])
def test_a_named_page_may_call_the_gateway_and_read_its_replies_and_no_other_may(workspace, serve, token):
    server, down = serve(lambda body: reply("Hello.")), serve(lambda body: [])
    sides = {"edge": server.side(), "cloud": down.side()}
    workspace.write({"name": "random", "threshold": 0}, **sides, serve={"allow_origins": [f"{PAGE}:443/"]})
    gateway = Gateway(workspace, env={"CLOUDEDGE_TOKEN": token} if token else None)
    key, refused = {"authorization": f"Bearer {token}"}, 401 if token else 403

    status, headers = sent(gateway, PAGE, "OPTIONS", **PREFLIGHT)
    assert (status, headers[ALLOW], headers["access-control-allow-headers"]) == (200, PAGE, ASKED)
    assert headers["access-control-allow-private-network"] == "true"
    for stream in (False, True):
        status, headers = sent(gateway, PAGE, body={"stream": stream}, **key)
        own = {name for name in headers if name.startswith("x-cloudedge-")}
        assert (status, headers[ALLOW], len(own)) == (200, PAGE, 4)
        assert own <= set(headers["access-control-expose-headers"].split(", "))

    # Without the token, or under a name that was rebound to this machine.
    errors = [sent(gateway, PAGE, host="app.example"), sent(gateway, PAGE, body={"store": True}, **key)]
    errors.append(sent(gateway, PAGE, path="/v1/embeddings", **key))
    assert [(status, headers[ALLOW]) for status, headers in errors] == [
        (one, PAGE) for one in (refused, 400, 404)
    ]

    for origin in (OTHER, f"{PAGE}.other.example", f"{PAGE}:8443", "http://app.example", "null"):
        for status, headers in (sent(gateway, origin, "OPTIONS", **PREFLIGHT), sent(gateway, origin)):
            assert (status, headers[ALLOW]) == (refused, None)
    assert len(server.bodies) == 2

    # Release 0.1.0 let these in, without telling a browser that their page may read the reply.
    status, headers = sent(gateway, OTHER if token else "http://localhost:3000", **key)
    assert (status, headers[ALLOW]) == (200, None)


def spec_with(workspace, server, origins):
    return workspace.write(edge=server.side(), serve={"allow_origins": origins}).specs()[0]


def test_an_origin_is_spelt_as_a_browser_sends_it_and_is_copied_into_a_policy(workspace, server):
    spelt = {
        " HTTPS://App.Example:443/": PAGE,
        "http://localhost:80": "http://localhost",
        "http://localhost:443": "http://localhost:443",
        "http://[0:0::1]:5173": "http://[::1]:5173",
        "chrome-extension://abcdef": "chrome-extension://abcdef",
    }
    written = yaml.dump(_sections(spec_with(workspace, server, list(spelt))), Dumper=Dumper)
    assert yaml.safe_load(written)["serve"] == {"allow_origins": list(spelt.values())}
    assert workspace.specs(f"serve.allow_origins={OTHER}")[0].serve.allow_origins == (OTHER,)


@pytest.mark.parametrize(
    ("origin", "fix"),
    [
        ("*", "Name each origin"),
        ("https://*.example", "Name each origin"),
        ("null", "Serve the page over HTTP"),
        (None, "Serve the page over HTTP"),
        ("file:///index.html", "Serve the page over HTTP"),
        (f"{PAGE}/chat", f"Write {PAGE} "),
        ("https://bücher.example", "xn--"),
        *(
            (one, "a scheme, a host")
            for one in ("app.example", "localhost:3000", f"{PAGE}:x", f"{PAGE},{OTHER}")
        ),
        ("https://me@app.example", "a scheme, a host"),
    ],
)
def test_an_origin_that_no_browser_sends_is_refused_with_the_fix(workspace, server, origin, fix):
    with pytest.raises(InputError, match=r"serve\.allow_origins") as refusal:
        spec_with(workspace, server, [origin])
    assert fix in str(refusal.value)
