"""Where the OPC UA server listens, and whom it trusts."""

from typing import Annotated

from msgspec import Meta

from softsense.settings.network import LOOPBACK, Host, Port
from softsense.settings.record import Record
from softsense.settings.toml import Location
from softsense.sources.opcua.certificates import OUR_CERTIFICATE, OUR_KEY
from softsense.sources.opcua.settings import DEFAULT_PORT, Mode, Policy

TRUSTED_CLIENTS = Location("opcua-trusted")


class Settings(Record, frozen=True):
    host: Host = LOOPBACK
    port: Port = DEFAULT_PORT
    security: Policy = "Basic256Sha256"
    mode: Mode = "SignAndEncrypt"
    cert_file: Annotated[Location, Meta(description="Ours, from `softsense certificate`.")] = Location(OUR_CERTIFICATE)
    key_file: Location = Location(OUR_KEY)
    trusted_dir: Annotated[Location, Meta(description="Clients' certificates, or their authority's.")] = TRUSTED_CLIENTS

    @property
    def is_secured(self) -> bool:
        return self.security != "none"
