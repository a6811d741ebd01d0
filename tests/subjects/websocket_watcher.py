"""Watches ConfigMaps over WebSocket, and prints the same lines as the Go watcher.

Usage: websocket_watcher.py URL CA_FILE TOKEN ACCEPT
"""

import json
import sys

import websocket


def field(message: bytes, wanted: int) -> bytes:
    """The first protobuf field with that number; a varint comes back as its digits."""
    position = 0

    def varint() -> int:
        nonlocal position
        value = shift = 0
        while True:
            byte = message[position]
            position += 1
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return value

    while position < len(message):
        tag, number = varint(), varint()
        value = str(number).encode()
        if tag & 7 == 2:
            value = message[position : position + number]
            position += number
        if tag >> 3 == wanted:
            return value
    return b""


def describe_protobuf(event: bytes) -> str:
    body = field(field(field(event, 2), 1).removeprefix(b"k8s\0"), 2)
    if field(event, 1) == b"ERROR":
        words = [field(body, 6), field(body, 4), field(body, 3)]
    else:
        words = [field(field(body, 1), 1), field(field(body, 2), 2)]
    return b" ".join([field(event, 1), *words]).decode()


def describe_json(text: str) -> str:
    event = json.loads(text)
    body = event["object"]
    if event["type"] == "ERROR":
        return f"ERROR {body['code']} {body['reason']} {body['message']}"
    value = body.get("data", {}).get("value", "")
    return f"{event['type']} {body['metadata'].get('name', '')} {value}"


def main(url: str, ca_file: str, token: str, accept: str) -> None:
    headers = [f"Authorization: Bearer {token}", f"Accept: {accept}"]
    connection = websocket.create_connection(url, header=headers, sslopt={"ca_certs": ca_file})
    print("open", flush=True)
    while message := connection.recv():
        line = describe_json(message) if isinstance(message, str) else describe_protobuf(message)
        print(line, flush=True)
    print("closed", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
