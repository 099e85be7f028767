"""Where an OPC UA server is, and how to trust it and log in."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from softsense.errors import InputError
from softsense.settings.credentials import Login
from softsense.settings.toml import Location
from softsense.sources import DeviceIdentity
from softsense.times import SECOND, Interval

Policy = Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss", "none"]
Mode = Literal["SignAndEncrypt", "Sign"]

DEFAULT_PORT = 4840


class Settings(Login, frozen=True, kw_only=True):
    protocol: str
    url: Annotated[
        str, Meta(pattern=r"^opc\.tcp://[^@\s]+$", description="a URL like opc.tcp://host:4840, with no login in it")
    ]
    security: Policy = "Basic256Sha256"
    mode: Annotated[Mode, Meta(description="With Sign, values cannot be forged, but can be overheard.")] = (
        "SignAndEncrypt"
    )
    cert_file: Annotated[Location, Meta(description="Ours, from `softsense certificate`.")] = Location()
    key_file: Location = Location()
    server_cert_file: Annotated[Location, Meta(description="The one server certificate to accept.")] = Location()
    trusted_dir: Annotated[Location, Meta(description="Or a folder of authorities' certificates.")] = Location()
    user_cert_file: Annotated[Location, Meta(description="To log in by certificate.")] = Location()
    user_key_file: Location = Location()
    timeout: Interval = Interval(2 * SECOND)
    max_nodes: Annotated[int, Meta(ge=1, description="In one request, if the server allows so many.")] = 500

    def __post_init__(self) -> None:
        with_port(self.url)
        if self.is_secured and not (self.cert_file and self.key_file and (self.server_cert_file or self.trusted_dir)):
            raise InputError(
                "encryption needs cert_file and key_file (`softsense certificate` makes them) and server_cert_file or "
                'trusted_dir; or else set security = "none"'
            )
        if bool(self.user_cert_file) != bool(self.user_key_file):
            raise InputError("user_cert_file and user_key_file go together")
        is_encrypted = self.is_secured and self.mode == "SignAndEncrypt"
        self.check_login(encrypted=is_encrypted, remedy='choose a security policy with mode = "SignAndEncrypt"')

    @property
    def is_secured(self) -> bool:
        return self.security != "none"

    @property
    def identity(self) -> DeviceIdentity:
        return DeviceIdentity(url=self.url)

    @property
    def certificate_files(self) -> list[str]:
        return [self.cert_file, self.server_cert_file, self.user_cert_file]

    @property
    def secret_files(self) -> list[str]:
        return [self.key_file, self.user_key_file, self.password_file]


def with_port(url: str) -> str:
    """Add the standard's port to a URL that has none, or raise `InputError` if the URL cannot be used."""
    try:
        parts = urlsplit(url)
        if parts.scheme == "opc.tcp" and parts.hostname and "@" not in url:
            return url if parts.port else parts._replace(netloc=f"{parts.netloc}:{DEFAULT_PORT}").geturl()
    except ValueError:
        pass
    raise InputError("write the URL like opc.tcp://host:4840, with no login in it")
