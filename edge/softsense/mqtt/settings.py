"""Where a broker is, and how to trust it and log in."""

import ssl
from typing import Annotated, Literal

from msgspec import Meta

from softsense.errors import InputError
from softsense.settings.credentials import Login
from softsense.settings.network import Host, Port
from softsense.settings.toml import Location

PLAIN_PORT = 1883
TLS_PORT = 8883

Version = Literal["3.1.1", "5"]


class BrokerSettings(Login, frozen=True, kw_only=True):
    """The keys that every source and sink with an MQTT broker has."""

    host: Host
    port: Annotated[Port, Meta(description="1883, or 8883 with TLS.")] | None = None
    version: Annotated[Version, Meta(description="By default 5, or 3.1.1 if the broker has no 5.")] | None = None
    tls: Annotated[bool, Meta(description="On by itself with port 8883 or any certificate.")] | None = None
    ca_file: Annotated[Location, Meta(description="Trust this authority instead of the system's.")] = Location()
    cert_file: Location = Location()
    key_file: Location = Location()

    def __post_init__(self) -> None:
        if self.tls is False and (self.ca_file or self.cert_file):
            raise InputError("certificates are given, but tls is false; remove one or the other")
        self.check_login(encrypted=self.encrypted, remedy="set tls = true")

    @property
    def encrypted(self) -> bool:
        if self.tls is not None:
            return self.tls
        return bool(self.port == TLS_PORT or self.ca_file or self.cert_file)

    @property
    def address(self) -> tuple[str, int]:
        usual_port = TLS_PORT if self.encrypted else PLAIN_PORT
        return self.host, self.port or usual_port

    @property
    def authority_files(self) -> list[str]:
        return [self.ca_file]

    @property
    def certificate_files(self) -> list[str]:
        return [self.cert_file]

    @property
    def secret_files(self) -> list[str]:
        return [self.key_file, self.password_file]

    def tls_context(self) -> ssl.SSLContext | None:
        """Load the certificates, or return None without TLS. The broker's certificate and name are always verified."""
        if not self.encrypted:
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca_file or None)
            if self.cert_file:
                # Without the empty password, OpenSSL would ask the terminal to unlock a locked key.
                context.load_cert_chain(self.cert_file, self.key_file or None, password="")
        except OSError as error:
            files = ", ".join(filter(None, (self.ca_file, self.cert_file, self.key_file)))
            raise InputError(
                f"{files} cannot be used ({error.strerror}); give PEM files, with the key unlocked"
            ) from None
        return context
