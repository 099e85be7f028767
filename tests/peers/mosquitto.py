"""A Mosquitto broker, and a subscriber that keeps what it hears."""

import json
import signal
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from paho.mqtt.client import CallbackAPIVersion, Client

from peers.programs import free_port, is_listening, program, unavailable, wait_for
from peers.wire import Wire

SUBSCRIBER_USER = "scada"


class Mosquitto:
    """`deny` and `allow` change the access list, before the start or while the broker runs."""

    def __init__(self, folder):
        self.port = free_port()
        self._config = folder / "mosquitto.conf"
        self._access_list = folder / "mosquitto.acl"
        self._rights = ["readwrite #"]
        self._denied = set()
        self._process = None
        self._command = [program("mosquitto"), "-c", self._config]

    def start(self, settings=""):
        """Start the broker. `settings` are further lines for its config, which may bring their own access control."""
        self._write_access_list()
        first_listeners = settings.partition("listener")[0]
        has_own_control = any(word in first_listeners for word in ("acl_file", "password_file", "plugin"))
        access = "" if has_own_control else f"acl_file {self._access_list}\n"
        # With no limit on its queues, Debian's Mosquitto hangs up on a client after each message that it denies.
        self._config.write_text(
            "user root\nper_listener_settings true\nmax_queued_messages 1000000\nset_tcp_nodelay true\nlistener "
            f"{self.port} 127.0.0.1\nallow_anonymous true\n{access}{settings}\n"
        )
        self._process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        wait_for(lambda: is_listening(self.port))
        return self

    def deny(self, topic):
        """Let nobody but a `Subscriber` write or read a topic, which may hold wildcards."""
        self._denied.add(topic)
        self._reload()

    def allow(self, topic):
        """Undo `deny` for that topic."""
        self._denied.discard(topic)
        self._reload()

    def grant_only(self, *rights):
        """Give anonymous clients these rights, such as "write a/#", in place of all."""
        self._rights = rights
        self._reload()

    def _write_access_list(self):
        """Mosquitto puts a denial before any right. The file is replaced whole, since it may be read at any time."""
        lines = [f"topic {right}" for right in [*(f"deny {topic}" for topic in self._denied), *self._rights]]
        draft = self._access_list.with_suffix(".new")
        draft.write_text("\n".join([*lines, f"user {SUBSCRIBER_USER}", "topic readwrite #", ""]))
        draft.replace(self._access_list)

    def _reload(self):
        self._write_access_list()
        if self._process:
            self._process.send_signal(signal.SIGHUP)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()


class Subscriber:
    """Stands in for SCADA. It subscribes to `topics`, and keeps each message in `heard`."""

    def __init__(self, port, topics=("#",), user=SUBSCRIBER_USER):
        self.heard = []
        subscribed = threading.Event()
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._client.username_pw_set(user)
        self._client.reconnect_delay_set(0.05, 0.05)
        self._client.on_connect = lambda *_: self._client.subscribe([(topic, 1) for topic in topics])
        self._client.on_subscribe = lambda *_: subscribed.set()
        self._client.on_message = lambda _, __, message: self.heard.append(message)
        self._client.connect("127.0.0.1", port)
        self._client.loop_start()
        assert subscribed.wait(10)

    def on(self, topic):
        """Return the payloads so far on one of the gateway's topics. NaN is not JSON, and fails the test."""
        heard = [message for message in list(self.heard) if message.topic == f"softsense/unit1/{topic}"]
        return [json.loads(message.payload, parse_constant=_not_json) for message in heard]

    def publish(self, topic, payload, retain=False):
        self._client.publish(topic, payload, 1, retain).wait_for_publish(5)

    def next_on(self, topic, condition=lambda _: True):
        """Wait for a new payload on the topic that meets the condition, and return it."""
        seen = len(self.on(topic))
        return wait_for(lambda: next(filter(condition, self.on(topic)[seen:]), None))

    def stop(self):
        self._client.disconnect()
        self._client.loop_stop()


def _not_json(word):
    raise AssertionError(f"{word} is not JSON")


def refusing_subscriptions(folder, topic):
    """Give the settings for a broker that refuses a subscription to one topic. An access list never does that."""
    plugin = next(Path("/usr/lib").glob("*/mosquitto_dynamic_security.so"), None)
    if plugin is None:
        unavailable("Mosquitto's dynamic security")
    actions = ("publishClientSend", "publishClientReceive", "subscribe", "unsubscribe")
    rules = {
        "defaultACLAccess": dict.fromkeys(actions, True),
        "roles": [{"rolename": "r", "acls": [{"acltype": "subscribeLiteral", "topic": topic, "allow": False}]}],
        "groups": [{"groupname": "g", "roles": [{"rolename": "r"}]}],
        "anonymousGroup": "g",
        "clients": [],
    }
    (folder / "rules.json").write_text(json.dumps(rules))
    return f"plugin {plugin}\nplugin_opt_config_file {folder / 'rules.json'}"


class WithoutVersion5(Wire):
    """Makes the broker behind it look like one that has only MQTT 3.1.1."""

    def _relay(self, near, far):
        if b"MQTT\x05" in near.recv(16, socket.MSG_PEEK):
            near.recv(65536)
            near.sendall(b"\x20\x02\x00\x01")  # CONNACK, with the code for an unacceptable protocol version
        else:
            super()._relay(near, far)


class OverQuota(Wire):
    """Answers "quota exceeded" to each MQTT 5 message at QoS 1 on `topic`, and does not pass it on."""

    topic = None

    def _relay(self, near, far):
        threading.Thread(target=self._pump, args=(far, near), daemon=True).start()
        with suppress(IndexError), near.makefile("rb") as stream:  # The error comes at the end of the stream.
            while True:
                header, body = _read_packet(stream)
                topic_end = 2 + int.from_bytes(body[:2], "big")
                is_publish_at_qos_1 = header[0] & 0xF6 == 0x32
                if is_publish_at_qos_1 and body[2:topic_end].decode() == self.topic:
                    packet_id = body[topic_end : topic_end + 2]
                    near.sendall(b"\x40\x03" + packet_id + b"\x97")  # PUBACK, with that reason
                else:
                    far.sendall(header + body)


def _read_packet(stream):
    """Give an MQTT packet's header and body. Each byte of its length has seven bits, and a flag for another."""
    header = stream.read(2)
    while header[-1] & 0x80:
        header += bytes([stream.read(1)[0]])
    length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(header[1:]))
    return header, stream.read(length)
