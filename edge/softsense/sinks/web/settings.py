"""The `[web]` section."""

from ipaddress import ip_address
from typing import Annotated

from msgspec import Meta

from softsense.errors import InputError
from softsense.settings.credentials import Credentials
from softsense.settings.network import LOOPBACK, Host, Port
from softsense.settings.toml import Location


class Settings(Credentials, frozen=True, kw_only=True):
    host: Host = LOOPBACK
    port: Port = 8080
    names: Annotated[tuple[Host, ...], Meta(description="Further names by which browsers reach the page.")] = ()
    cert_file: Annotated[Location, Meta(description="With it, the page is served over TLS.")] = Location()
    key_file: Location = Location()

    def __post_init__(self) -> None:
        if self.password_file and self.password_env:
            raise InputError("give password_file or password_env, not both")
        if self.key_file and not self.cert_file:
            raise InputError("key_file needs cert_file")
        if (self.password_file or self.password_env) and not (self.cert_file or is_loopback(self.host)):
            raise InputError("the password would cross the network unencrypted; set cert_file and key_file")

    @property
    def certificate_files(self) -> list[str]:
        return [self.cert_file]

    @property
    def secret_files(self) -> list[str]:
        return [*super().secret_files, self.key_file or self.cert_file]

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.cert_file else 'http'}://{host}:{self.port}/"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
