"""Network addresses as the config gives them."""

from typing import Annotated

from msgspec import Meta

LOOPBACK = "127.0.0.1"

# A name or IPv4 address with no port or scheme, or else an IPv6 address.
_HOST = r"^([\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*(%\w+)?)$"
Host = Annotated[str, Meta(pattern=_HOST, max_length=253, description="a host name or IP address, with no port")]
Port = Annotated[int, Meta(ge=1, le=65_535)]

# The wildcards, and the characters that the MQTT specification forbids or advises against.
_NOT_IN_TOPICS = r"+#\x00-\x1f\x7f-\x9f\ufdd0-\ufdef\ufffe\uffff"
# A name becomes one level of an MQTT topic, so it may neither add a level nor act as a wildcard.
Name = Annotated[
    str,
    Meta(
        pattern=rf"^[^/{_NOT_IN_TOPICS}]{{1,100}}$(?!\n)", description="a name of 1 to 100 characters without /, + or #"
    ),
]
Topic = Annotated[str, Meta(pattern=rf"^[^{_NOT_IN_TOPICS}]{{1,1000}}$(?!\n)", description="a topic without + or #")]
