"""Asking a server on loopback without a client library, as a careless or hostile program might."""

import http.client
import json
import socket
import time

from prometheus_client.parser import text_string_to_metric_families


def ask(server, path, body=None, headers=None):
    """The status, and the answer's JSON. A body that is not bytes is sent as JSON."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    content = body if isinstance(body, bytes | None) else json.dumps(body)
    try:
        connection.request("GET" if body is None else "POST", path, content, headers or {})
        response = connection.getresponse()
        text = response.read()
        return response.status, json.loads(text) if response.getheader(
            "content-type"
        ) == "application/json" else text
    finally:
        connection.close()


def begin(server, path, body, length=None):
    """Sends a request, and returns its socket without waiting for the answer."""
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(content)}\r\n\r\n"
    connection.sendall(head.encode() + content)
    return connection


def answer_on(connection):
    with connection:
        response = http.client.HTTPResponse(connection)
        response.begin()
        return response.status, response.read()


def metric(server, name, **labels):
    """The sum of the samples that have these labels."""
    samples = (
        each
        for family in text_string_to_metric_families(ask(server, "/metrics")[1].decode())
        for each in family.samples
    )
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
