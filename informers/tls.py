"""Loading a private key that is held in memory."""

from __future__ import annotations

import os
import ssl
from pathlib import Path
from tempfile import NamedTemporaryFile


def load_key_pair(context: ssl.SSLContext, certificate_and_key: bytes) -> None:
    """`ssl` takes a key only from a file, and a Pod's root file system may be read-only."""
    shared_memory = Path("/dev/shm")
    with NamedTemporaryFile(dir=shared_memory if os.access(shared_memory, os.W_OK) else None) as file:
        file.write(certificate_and_key)
        file.flush()
        context.load_cert_chain(file.name, password=b"")
