"""MQTT topics as tags, through Mosquitto."""

from peers.programs import wait_for
from reading import read


def test_mqtt_tags_must_be_new_and_good(broker, scada, open_source):
    scada.publish("old", "1", retain=True)
    tags = {"brief": {"topic": "t", "field": "value", "max_age": "500ms"}, "retained": {"topic": "old"}}
    source = open_source("mqtt", {"host": "127.0.0.1", "port": broker.port, "version": "5"}, tags)

    def publish_and_read(quality):
        scada.publish("t", f'{{"value": 3, "quality": "{quality}"}}')
        return read(source)

    def bad_quality_is_the_fault():
        publish_and_read("bad")
        return "no good" in source.faults()["brief"].text

    wait_for(lambda: publish_and_read("good") == [3, None])
    wait_for(lambda: read(source) == [None, None], timeout=2)
    wait_for(bad_quality_is_the_fault)
