"""Connects to a broker on the best terms that it takes: MQTT 5 before 3.1.1, and a retained will before a plain one."""

from collections.abc import Callable

from paho.mqtt.client import MQTTMessage

from softsense.mqtt.connection import Connection, Publication
from softsense.mqtt.failures import BrokerRefused, ConnectionLost, FailureKind, classify
from softsense.mqtt.settings import BrokerSettings, Version

# A fall back to MQTT 3.1.1 may be due to a link that returned between two attempts. This many in a row are not.
FALLBACKS_AS_PROOF = 2
FALLBACKS_AS_PROOF_AFTER_5 = 10  # A broker that has once taken MQTT 5 is seldom replaced by an older one.


class Dialler:
    """`will` is asked before each attempt, and `on_failed` is told of each attempt that fails."""

    def __init__(
        self,
        settings: BrokerSettings,
        client_id: str,
        will: Callable[[], Publication | None],
        on_message: Callable[[MQTTMessage], None],
        on_failed: Callable[[Connection], None] = lambda connection: None,
    ) -> None:
        self._settings = settings
        self._client_id = client_id
        self._will = will
        self._on_message = on_message
        self._on_failed = on_failed
        self._versions: list[Version] = [settings.version] if settings.version else ["5", "3.1.1"]
        self._has_retained = False
        self._fallbacks_left = FALLBACKS_AS_PROOF

    @property
    def may_have_version_5(self) -> bool:
        return self._fallbacks_left > 0

    def prefer_version_5(self) -> None:
        """Try MQTT 5 first from now on, whatever the config says."""
        if self._versions[0] != "5":
            self._versions.insert(0, "5")

    def connect(self) -> Connection:
        """Give an open connection, or raise the error of the last attempt."""
        # Some older brokers let an attempt by MQTT 5 time out, which is too slow for every connection.
        *preferred, last = self._versions if self.may_have_version_5 else self._versions[-1:]
        for version in preferred:
            try:
                return self._connect_by(version)
            except (OSError, ValueError) as error:
                if not _may_be_the_version(error):
                    raise
        connection = self._connect_by(last)
        if preferred:
            self._fallbacks_left -= 1
        return connection

    def _connect_by(self, version: Version) -> Connection:
        will = self._will()
        try:
            return self._attempt(version, will)
        except (BrokerRefused, ConnectionLost) as error:
            # MQTT 3.1.1 has no code for a broker without retained messages, so such a broker just hangs up.
            hung_up = isinstance(error, ConnectionLost) and version != "5" and not self._has_retained
            if not (will and will.retain and (hung_up or classify(error) is FailureKind.NO_RETAINED_MESSAGES)):
                raise
            return self._attempt(version, will._replace(retain=False))

    def _attempt(self, version: Version, will: Publication | None) -> Connection:
        connection = Connection(self._settings, self._client_id, version, will, self._on_message)
        try:
            connection.open()
        except BaseException:
            connection.close()
            self._on_failed(connection)
            raise
        if version == "5":
            self._fallbacks_left = FALLBACKS_AS_PROOF_AFTER_5
        self._has_retained |= connection.retains
        return connection


def _may_be_the_version(error: Exception) -> bool:
    """A broker should say that it has no MQTT 5. Some hang up instead, or stay silent, or give another reason."""
    return classify(error) in (FailureKind.WRONG_VERSION, FailureKind.CONNECTION_LOST, FailureKind.OTHER)
