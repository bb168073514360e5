"""What a host, or the controller, needs in order to connect: one secret file."""

import ssl
import tempfile
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from rota.api import InputError
from rota_dispatch.nats import files

BROKER_NAME = "broker.rota.invalid"
"""In the broker's certificate. Each cluster has its own authority, so it names just one server."""


def public_key(text: str) -> Ed25519PublicKey:
    return Ed25519PublicKey.from_public_bytes(bytes.fromhex(text))


def private_key(pem: str) -> Ed25519PrivateKey:
    key = load_pem_private_key(pem.encode(), None)
    if not isinstance(key, Ed25519PrivateKey):
        raise ValueError("the key is of the wrong kind")
    return key


@dataclass(frozen=True, kw_only=True)
class Credentials:
    name: str
    identity: str
    """The name with a serial number, so that a host can be enrolled anew."""
    broker: str
    """As `host:port`."""
    authority: str
    certificate: str
    key: str = field(repr=False)
    controller_key: str
    """The public key that signs orders."""
    controller_uid: int

    @classmethod
    def load(cls, path: Path) -> "Credentials":
        try:
            credentials = cls(**files.load(path, 2**16))
            _ = credentials.signer, credentials.tls, public_key(credentials.controller_key)
        except (ValueError, TypeError, AttributeError, ssl.SSLError):
            fix = "Copy the file that `rota hosts enroll` wrote"
            raise InputError(str(path), "these are not a host's credentials", fix) from None
        return credentials

    def save(self, path: Path) -> None:
        files.save(path, asdict(self))

    @cached_property
    def signer(self) -> Ed25519PrivateKey:
        return private_key(self.key)

    @cached_property
    def tls(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.load_verify_locations(cadata=self.authority)
        with tempfile.TemporaryFile("w") as file:  # ssl reads keys only from files
            file.write(self.certificate + self.key)
            file.flush()
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        return context
