"""`softsense init` turns an I/O list into a config, and refuses to guess."""

import tomllib

import pytest
import xlsxwriter
from click.testing import CliRunner

from made_up import linear
from softsense.cli import softsense as cli
from softsense.gateway.config.load import load_config

NAMES = ["load", 'inlet "SO2"\n[x]', "pump A", "pump B", "温度"]
LIST = [
    ["I/O list, unit 1"],
    [],
    ["No.", "Tag Name", "Description", "Modbus Address", "Data Type", "Scale", "Unit", "Byte Order"],
    [1, "LOAD", "Generator load", 40001, "REAL", "", "MW", "CDAB"],
    [2, 'inlet "SO2"\n[x]', "", 300011, "INT", 0.1, "mg/m3", ""],
    [3, "pump_A", "", "00005", "BOOL", "", "", ""],
    [4, "pump B", "", "40021.3", "BOOL", "", "", ""],
    [5, "温度", "", "4x0100", "WORD", "0,01", "°C", ""],
    [6, "spare", "nothing wants this, so it may hold anything", "n/a", "?", "", "", ""],
]
EXPECTED = [
    {"table": "holding", "address": 0, "type": "float32", "order": "CDAB"},
    {"table": "input", "address": 10, "type": "int16", "scale": 0.1},
    {"table": "coil", "address": 4},
    {"table": "holding", "address": 20, "bit": 3},
    {"table": "holding", "address": 99, "type": "uint16", "scale": 0.01},
]


@pytest.fixture
def init(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    linear({(name, 0, 1): 1 for name in NAMES[:3]}).save("so2.model")
    linear({(name, 0, 1): 1 for name in NAMES[2:]}, 3_600_000).save("NOx 1.model")

    def init(*options, status=0):
        done = CliRunner().invoke(cli, ["init", "so2.model", "NOx 1.model", *options], catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done.output

    return init


def write_csv(path, rows, separator=",", encoding="utf-8"):
    quoted = [separator.join('"' + str(cell).replace('"', '""') + '"' for cell in row) for row in rows]
    path.write_text("\r\n".join(quoted), encoding, newline="")


@pytest.mark.parametrize("form", ["comma", "semicolon", "utf-16", "xlsx"])
def test_an_io_list_becomes_a_config_that_loads(init, tmp_path, form):
    path = tmp_path / "list"
    options = ["--io-list", "list", "--plc", "10.0.0.5:5020", "--broker", "scada"]
    if form == "xlsx":
        with xlsxwriter.Workbook(path) as book:
            book.add_worksheet("Cover").write(0, 0, "Tag")
            sheet = book.add_worksheet("AI")
            for i, row in enumerate(LIST):
                sheet.write_row(i, 1, row)
    elif form == "utf-16":
        write_csv(path, LIST, "\t", "utf-16")
        options += ["--encoding", "utf-16"]
    else:
        write_csv(path, LIST, {"comma": ",", "semicolon": ";"}[form], "utf-8-sig")
    shown = init(*options)
    assert "300011       table input, address 10" in shown
    tags = tomllib.loads((tmp_path / "gateway.toml").read_text(encoding="utf-8"))["tags"]
    assert tags == {name: {"source": "plc", **keys} for name, keys in zip(NAMES, EXPECTED, strict=True)}
    config = load_config(tmp_path / "gateway.toml")
    assert config.sources["plc"].port == 5020
    assert config.sinks["mqtt"].host == "scada"
    assert list(config.sensors) == ["so2", "NOx 1"]
    assert "exists already" in init(status=2)


def test_without_a_list_the_gaps_keep_the_config_from_loading(init):
    assert "Replace each FILL IN" in init("--plc", "/dev/ttyUSB0", "--broker", "scada")
    done = CliRunner().invoke(cli, ["commission"])
    assert done.exit_code == 2
    assert 'address is "FILL IN"' in done.output


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            [["tag", "table", "address", "type"], ["load", "holding", 12, "real"]],
            "line 2: 'load': the address 12 may count",
        ),
        ([["tag", "address", "type"], ["load", 5, "bool"]], "write it like 40001"),
        ([["tag", "address", "type"], ["load", 40000, "real"]], "address is -1"),
        ([["tag", "address"], ["load", 40001]], "it has no type"),
        ([["tag", "address", "type", "scale"], ["load", 40001, "real", "1,000"]], "give --decimal point or comma"),
        (
            [["tag", "address", "type"], ["load", 40001, "real"], ["load", 40003, "real"]],
            "again, differently, on line 3",
        ),
        ([["tag", "address", "type", "offset"], ["load", 40007, "real", 6]], "seems to be the register's"),
        ([["tag", "address", "type", "bit"], ["load", 40007, "real", 3]], "cannot be bit 3"),
        ([["what", "where"], ["load", 40001]], "no columns named tag and address"),
    ],
)
def test_what_a_list_leaves_in_doubt_is_not_guessed(init, tmp_path, rows, message):
    write_csv(tmp_path / "list.csv", rows)
    assert message in init("--io-list", "list.csv", status=2)
    assert not (tmp_path / "gateway.toml").exists()


def test_filler_cells_plain_addresses_and_unused_columns(init, tmp_path):
    heads = ["Tag No.", "Table", "Address", "Type", "Bit", "Slave Address", "EU max"]
    write_csv(
        tmp_path / "list.csv", [heads, ["load", "holding", "40966-40967", "REAL", 0, 7, 9], ["温度", "input", 3, "AI"]]
    )
    assert "--broker" in init("--broker", "mqtt://scada", status=2)
    shown = init("--io-list", "list.csv", "--first-address", "0", "--type", "int16")
    tags = tomllib.loads((tmp_path / "gateway.toml").read_text(encoding="utf-8"))["tags"]
    assert tags["load"] == {"source": "plc", "table": "holding", "address": 40966, "unit": 7, "type": "float32"}
    assert tags["温度"]["type"] == "int16"
    assert "not used: EU max" in shown
    assert "has no 'pump A'" in shown


def read_draft(folder):
    return tomllib.loads((folder / "gateway.toml").read_text(encoding="utf-8"))


def test_the_target_becomes_the_analyser_and_the_recorder_is_on(init, tmp_path):
    write_csv(tmp_path / "list.csv", [*LIST, [7, "Y", "", 30021, "REAL"]])
    init("--io-list", "list.csv", "--plc", "plc", "--broker", "scada", "--order", "DCBA")
    config = load_config(tmp_path / "gateway.toml")
    assert config.sensors["so2"].analyser.tag == "y"
    assert (config.tags["y"].address, config.tags["y"].order) == (20, "DCBA")
    assert config.tags["load"].order == "CDAB"
    assert "recorder" in config.sinks


def test_a_target_that_is_listed_without_an_address_is_no_analyser(init, tmp_path):
    write_csv(tmp_path / "list.csv", [*LIST, [7, "y", "from the laboratory"]])
    init("--io-list", "list.csv", "--plc", "plc", "--broker", "scada")
    assert load_config(tmp_path / "gateway.toml").sensors["so2"].analyser is None


def test_each_gateway_gets_its_own_name_and_is_told_its_topics(init, tmp_path):
    shown = init()
    name = read_draft(tmp_path)["gateway"]["name"]
    assert f"softsense/{name}/sensors/NOx 1" in shown
    assert "analyser" not in read_draft(tmp_path)["sensors"]["so2"]
    assert name not in init("--out", "other.toml")


@pytest.mark.parametrize(
    ("plc", "address", "kind", "protocol", "keys"),
    [
        ("plc", "DB10.DBD0", "Real", "s7", {"address": "DB10.DBD0", "type": "float32"}),
        ("plc", "%DB10.DBX0.3", "Bool", "s7", {"address": "%DB10.DBX0.3"}),
        ("plc", "EW 64", "INT", "s7", {"address": "EW 64", "type": "int16"}),
        ("s7://plc", "%MW20", "Int", "s7", {"address": "%MW20", "type": "int16"}),
        ("s7://plc:1102", "%MB3", "Byte", "s7", {"address": "%MB3", "type": "uint8"}),
        ("modbus://plc", "%MW20", "INT", "modbus-tcp", {"table": "holding", "address": 20, "type": "int16"}),
        ("modbus://plc", "%MF20", "", "modbus-tcp", {"table": "holding", "address": 20, "type": "float32"}),
        ("modbus://plc", "%MW20:X3", "BOOL", "modbus-tcp", {"table": "holding", "address": 20, "bit": 3}),
        ("COM3", "%M5", "BOOL", "modbus-rtu", {"table": "coil", "address": 5}),
    ],
)
def test_siemens_and_schneider_addresses(init, tmp_path, plc, address, kind, protocol, keys):
    rows = [[name, kind, address] for name in NAMES]
    write_csv(tmp_path / "list.csv", [["Name", "Data Type", "Logical Address"], *rows])
    init("--io-list", "list.csv", "--plc", plc, "--broker", "scada")
    assert read_draft(tmp_path)["tags"]["load"] == {"source": "plc", **keys}
    source = load_config(tmp_path / "gateway.toml").sources["plc"]
    assert source.protocol == protocol
    assert source.identity.host == "plc" or source.identity.serial_port == plc


@pytest.mark.parametrize(
    ("plc", "address", "message"),
    [
        ("plc", "%MW20", "give --plc as s7://HOST or as modbus://HOST"),
        ("modbus://plc", "%MD20", "no one place in Modbus"),
        ("modbus://plc", "DB10.DBW0", "no one place in Modbus"),
        ("s7://plc", "40001", "write it like DB10.DBD0"),
        ("s7://plc", "MD20", "choose int32"),
    ],
)
def test_an_address_that_does_not_suit_the_plc_is_refused(init, tmp_path, plc, address, message):
    write_csv(tmp_path / "list.csv", [["tag", "address", "type"], ["load", address, "int"]])
    assert message in init("--io-list", "list.csv", "--plc", plc, status=2)
