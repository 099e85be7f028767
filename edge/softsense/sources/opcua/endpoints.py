"""The kinds of security that a server offers. Anyone may ask for them, and so the answer proves nothing."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, get_args

from asyncua import Client, ua
from asyncua.crypto import security_policies, uacrypto
from cryptography import x509

from softsense.sources.opcua.settings import Policy, with_port

POLICIES = {name: getattr(security_policies, f"SecurityPolicy{name[0].upper()}{name[1:]}") for name in get_args(Policy)}
_POLICY_NAMES = {policy.URI: name for name, policy in POLICIES.items()}


class Endpoint(NamedTuple):
    """One way to connect. `security` and `mode` are spelled as in the config."""

    security: str
    mode: str  # empty where there is no security
    logins: tuple[str, ...]
    certificate: x509.Certificate | None

    @property
    def is_supported(self) -> bool:
        return self.security in POLICIES


async def discover(url: str, timeout: float) -> list[Endpoint]:
    """Ask a server for its endpoints, without a session. `timeout` is in seconds."""
    descriptions = await Client(with_port(url), timeout).connect_and_get_server_endpoints()
    over_tcp = [entry for entry in descriptions or () if (entry.EndpointUrl or "").startswith(ua.OPC_TCP_SCHEME)]
    return list(dict.fromkeys(map(_endpoint, over_tcp)))  # A server repeats them for each of its addresses.


def list_offers(endpoints: Sequence[Endpoint]) -> str:
    """List the endpoints as the keys that would choose each."""
    offers = []
    for endpoint in endpoints:
        keys = f'security = "{endpoint.security}"'
        if endpoint.mode:
            keys += f' with mode = "{endpoint.mode}"'
        offers.append(keys if endpoint.is_supported else f"{keys} (not supported)")
    return ", or ".join(dict.fromkeys(offers)) or "no endpoint"


def _endpoint(description: Any) -> Endpoint:
    policy_uri = description.SecurityPolicyUri or ""
    security = _POLICY_NAMES.get(policy_uri, policy_uri.rpartition("#")[2])
    certificate = None
    with suppress(ValueError, x509.InvalidVersion):
        certificate = uacrypto.x509_from_der(description.ServerCertificate)
    return Endpoint(
        security=security,
        mode="" if security == "none" else description.SecurityMode.name,
        logins=tuple(dict.fromkeys(token.TokenType.name for token in description.UserIdentityTokens or ())),
        certificate=certificate,
    )
