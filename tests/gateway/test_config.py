"""The config file: its schema, its examples, and the message for each kind of mistake."""

import json
import re
import tomllib
from pathlib import Path

import jsonschema
import pytest

from made_up import linear
from softsense import InputError
from softsense.gateway.config.load import load_config
from softsense.gateway.config.schema import config_schema, schemas
from softsense.gateway.scan_loop import Gateway

EXAMPLES = Path(__file__).parents[2] / "firmware_config"
CONFIG = """
[gateway]
name = "unit1"
scan = "1s"
[sources.plc]
protocol = "modbus-tcp"
host = "127.0.0.1"
[tags]
"inlet SO2" = { source = "plc", table = "input", address = 10, type = "int16", order = "ABCD" }
[sensors.so2]
model = "so2.model"
[mqtt]
host = "127.0.0.1"
"""


def test_the_schema_file_is_what_the_types_generate():
    for name, schema in schemas().items():
        assert json.loads((EXAMPLES / name).read_text()) == schema, "run `make schema`"


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.name)
def test_each_example_loads_and_fits_the_schema(path):
    assert load_config(path).sensors
    jsonschema.validate(tomllib.loads(path.read_text(encoding="utf-8")), config_schema())


def test_the_commented_out_values_of_the_full_example_are_the_defaults(tmp_path):
    text = (EXAMPLES / "full.toml").read_text(encoding="utf-8")
    path = tmp_path / "full.toml"
    path.write_text(text, encoding="utf-8")
    plain = load_config(path)
    filled = re.sub(r"(?m)^# (\w+ = )", r"\1", text)
    path.write_text(filled, encoding="utf-8")
    assert filled != text
    assert load_config(path) == plain


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"ABCD"', '"ACBD"', 'tags."inlet SO2".order is "ACBD"; choose ABCD, BADC, CDAB or DCBA'),
        ("address", "adress", 'tags."inlet SO2".adress is not a known key; choose source, table, address'),
        ("address = 10", "address = 400001", "address is 400001; expected int <= 65535"),
        (', type = "int16"', "", 'tags."inlet SO2": a register needs a numeric type'),
        ('"input"', '"coil"', "holds single bits"),
        ('source = "plc"', 'source = "dcs"', 'source is "dcs"; choose plc'),
        ('"modbus-tcp"', '"modbus"', 'sources.plc.protocol is "modbus"; choose modbus-tcp'),
        ('host = "127.0.0.1"', 'host = "127.0.0.1:502"', "sources.plc.host is .* with no port"),
        ('"1s"', "1", "gateway.scan is 1; .*not a duration"),
        ('"1s"', '"0s"', "must be longer"),
        ('"1s"', '"2s"', "sensors.so2: it estimates every 1s, but gateway.scan is 2s"),
        ('"unit1"', '"a/#"', "gateway.name is .* without /, \\+ or #"),
        ("sensors.so2", 'sensors."+"', 'sensors."\\+" is .* without /'),
        (
            "[mqtt]",
            '[mqtt]\nusername = "u"\npassword_env = "HOME"',
            "mqtt: the password would cross the network unencrypted",
        ),
        ("[mqtt]", '[mqtt]\npassword = "s3cret"', "mqtt.password has no place in a config; use"),
        ('host = "127.0.0.1"', 'host = "me:s3cret@plc"', 'host is "...@plc"'),
        ("[mqtt]", "[mqqt]", "mqqt is not a known section"),
        ("[mqtt]", "[metrics]", "estimates have nowhere to go"),
        ("[mqtt]", '[mqtt]\naccept_lab = ["nox"]', "mqtt.accept_lab names 'nox', which is no sensor; choose so2"),
        ('"inlet SO2"', "inlet", "its model needs 'inlet SO2'"),
        ('"inlet SO2"', "inlet SO2", "not valid TOML.*line 9"),
        ('"so2.model"', '"no.model"', "no.model cannot be read"),
        ('"so2.model"', '"so2.model"\nupdate_every = "300ms"', "must divide"),
    ],
)
def test_a_mistake_is_named_with_its_place_and_remedy(tmp_path, old, new, message):
    linear({("inlet SO2", 0, 1): 1}).save(tmp_path / "so2.model")
    (tmp_path / "gateway.toml").write_text(CONFIG.replace(old, new, 1))
    with pytest.raises(InputError, match=f"gateway.toml.*{message}"):
        Gateway(load_config(tmp_path / "gateway.toml"))


def test_a_config_saved_by_notepad_is_the_same(tmp_path):
    path = tmp_path / "gateway.toml"
    path.write_text(CONFIG)
    plain = load_config(path)
    path.write_text(CONFIG, encoding="utf-8-sig", newline="\r\n")
    assert load_config(path) == plain
    path.write_text(CONFIG, encoding="utf-16")
    with pytest.raises(InputError, match="not UTF-8"):
        load_config(path)


def test_tags_and_blocks_take_the_byte_order_of_their_source(tmp_path):
    def load(source_key, tag_key):
        tags = f"""[tags]
        flow = {{ source = "plc", table = "input", address = 0, type = "float32"{tag_key} }}
        level = {{ source = "plc", table = "input", address = 2, type = "float32", order = "ABCD" }}
        pump = {{ source = "plc", table = "coil", address = 2 }}
        count = {{ source = "plc", table = "input", address = 4, type = "int16" }}"""
        block = f'so2 = {{ source = "plc", address = 9, min = 0, max = 9, fallback = 1{tag_key} }}'
        text = CONFIG.replace("[tags]", f"{source_key}\n{tags}") + f"[write_back.sensors]\n{block}"
        (tmp_path / "gateway.toml").write_text(text)
        return load_config(tmp_path / "gateway.toml")

    once = load('order = "CDAB"', "")
    on_each = load("", ', order = "CDAB"')
    assert [tag.order for tag in once.tags.values()] == ["CDAB", "ABCD", "ABCD", "ABCD", "ABCD"]
    assert once.tags == on_each.tags  # so the saved state is kept too
    assert once.sinks["write_back"].sensors["so2"].order == "CDAB"
