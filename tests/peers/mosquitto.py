"""A Mosquitto broker, and a subscriber that keeps what it hears."""

import json
import subprocess
import threading

from paho.mqtt.client import CallbackAPIVersion, Client

from peers.programs import free_port, is_listening, program, wait_for


class Mosquitto:
    def __init__(self, folder):
        self.port = free_port()
        self._config = folder / "mosquitto.conf"
        self._process = None
        self._command = [program("mosquitto"), "-c", self._config]

    def start(self, settings=""):
        """Start the broker. `settings` are further lines for its config."""
        self._config.write_text(
            "user root\nper_listener_settings true\nmax_queued_messages 0\nset_tcp_nodelay true\nlistener "
            f"{self.port} 127.0.0.1\nallow_anonymous true\n{settings}\n"
        )
        self._process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        wait_for(lambda: is_listening(self.port))
        return self

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()


class Subscriber:
    """Stands in for SCADA. It subscribes to every topic, and keeps each message in `heard`."""

    def __init__(self, port):
        self.heard = []
        subscribed = threading.Event()
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._client.reconnect_delay_set(0.05, 0.05)
        self._client.on_connect = lambda *_: self._client.subscribe("#", qos=1)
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
