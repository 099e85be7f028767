"""Where an OPC UA server is, and how to trust it and log in."""

from typing import Annotated, Literal

from msgspec import Meta

from softsense.errors import InputError
from softsense.settings.credentials import Login
from softsense.settings.toml import Location
from softsense.sources import DeviceIdentity
from softsense.times import SECOND, Interval


class Settings(Login, frozen=True, kw_only=True):
    protocol: str
    url: Annotated[
        str, Meta(pattern=r"^opc\.tcp://[^@\s]+$", description="a URL like opc.tcp://host:4840, with no login in it")
    ]
    security: Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss", "none"] = "Basic256Sha256"
    cert_file: Annotated[Location, Meta(description="Ours, from `softsense certificate`.")] = Location()
    key_file: Location = Location()
    server_cert_file: Annotated[Location, Meta(description="The one server certificate to accept.")] = Location()
    trusted_dir: Annotated[Location, Meta(description="Or a folder of authorities' certificates.")] = Location()
    user_cert_file: Annotated[Location, Meta(description="To log in by certificate.")] = Location()
    user_key_file: Location = Location()
    timeout: Interval = Interval(2 * SECOND)
    max_nodes: Annotated[int, Meta(ge=1, description="In one request.")] = 500

    def __post_init__(self) -> None:
        if self.encrypted and not (self.cert_file and self.key_file and (self.server_cert_file or self.trusted_dir)):
            raise InputError(
                "encryption needs cert_file and key_file (`softsense certificate` makes them) and server_cert_file or "
                'trusted_dir; or else set security = "none"'
            )
        if bool(self.user_cert_file) != bool(self.user_key_file):
            raise InputError("user_cert_file and user_key_file go together")
        self.check_login(encrypted=self.encrypted, remedy="choose a security policy")

    @property
    def encrypted(self) -> bool:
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
