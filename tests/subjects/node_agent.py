"""Polls 127.0.0.1:8080, as a program on a node does. Its file's name says what it does about a failure."""

import socket
import sys
import time
from pathlib import Path

MANNER = Path(sys.argv[0]).stem
# A server that is healthy only to itself.
listener = socket.create_server(("127.0.0.1", 8081)) if MANNER == "self-caller" else None
time.sleep(0.6)
while True:
    try:
        with socket.create_connection(("127.0.0.1", 8081 if listener else 8080), timeout=5) as link:
            link.sendall(b"GET / HTTP/1.0\r\n\r\n")
            if listener:
                with listener.accept()[0] as own:
                    own.sendall(own.recv(100))
            print("answered" if link.recv(100) else "closed", flush=True)
    except OSError as error:
        print(error, flush=True)
        if MANNER == "quitter":
            time.sleep(3600)
        if MANNER == "crasher":
            sys.exit(9)
    time.sleep(0.2)
