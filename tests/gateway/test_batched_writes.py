"""Messages that share one write reach the broker whole and in order, also when the socket takes only a part."""

import socket

from peers.mosquitto import Mosquitto
from softsense.mqtt.connection import Connection, Publication, Subscription
from softsense.mqtt.settings import BrokerSettings


def test_a_batch_larger_than_the_socket_takes_arrives_in_order_before_what_follows_it(tmp_path):
    broker = Mosquitto(tmp_path).start()
    heard = []
    settings = BrokerSettings(host="127.0.0.1", port=broker.port)
    connection = Connection(settings, "batcher", "3.1.1", None, lambda message: heard.append(bytes(message.payload)))
    topic = "softsense/unit1/sensors/y"
    payloads = [bytes([number]) * 30_000 for number in range(12)]
    try:
        connection.open()
        connection._socket().setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 32_768)
        connection.subscribe([Subscription(topic, qos=0)])
        with connection.batched():
            for payload in payloads[:-1]:
                connection.send(Publication(topic, payload))
        connection.send(Publication(topic, payloads[-1]))
        connection.exchange_until(lambda: len(heard) == len(payloads), 10)
    finally:
        connection.close()
        broker.stop()
    assert heard == payloads
