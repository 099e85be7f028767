"""I/O lists as vendors write them give the right wiring, or a refusal that names the option that settles it."""

import csv
import random
import shlex
import tomllib
from itertools import count
from pathlib import Path

import pytest
import xlsxwriter
from click.testing import CliRunner

from made_up import linear
from softsense.cli import softsense as cli


@pytest.fixture
def init(tmp_path, monkeypatch):
    """Run `init`, and return its output and the wired tags. A list is a file, or text with | for line ends."""
    monkeypatch.chdir(tmp_path)
    numbers = count()

    def init(listed, options="", tags=("a",)):
        linear({(tag, 0, 1): 1 for tag in tags}).save("m.model")
        if isinstance(listed, str):
            (tmp_path / "list.csv").write_text(listed.replace("|", "\n"), encoding="utf-8")
            listed = "list.csv"
        out = tmp_path / f"{next(numbers)}.toml"
        words = ["init", "m.model", "--io-list", str(listed), "--plc", "modbus://plc", "--out", out.name]
        done = CliRunner().invoke(cli, [*words, *shlex.split(options)], catch_exceptions=False)
        assert done.exit_code == (0 if out.exists() else 2), done.output
        return done.output, tomllib.loads(out.read_text(encoding="utf-8"))["tags"] if out.exists() else None

    return init


def wired(address=0, type="int16", table="holding", **keys):
    return {"source": "plc", "table": table, "address": address, "type": type, **keys}


HEAD = "tag,address,type"
PLAIN = "--table holding --first-address 0"


@pytest.mark.parametrize(
    ("listed", "keys"),
    [
        (f"{HEAD}|a,400001,Long|b,400003,U16", wired(type="int32")),
        (f"{HEAD},Registers|a,40001,Long,4", wired(type="int64")),
        (f"{HEAD}|a,40001-40002,Integer", wired(type="int32")),
        (f"{HEAD}|a,4x0001,16位无符号", wired(type="uint16")),
        (f"{HEAD}|a,41201,Float CD AB", wired(1200, "float32", order="CDAB")),
        (f"{HEAD}|a,0x0005,BOOL|b,4x0001,INT", {"source": "plc", "table": "coil", "address": 4}),
        (f"{HEAD}|a,31200,INT|b,30001,INT", wired(1199, table="input")),
        (f"{HEAD}|a,40001,DWORD|b,40002.3,BOOL", wired(type="uint32")),
        (f"{HEAD},Scale|a,40001,INT,10", wired(scale=10)),
        (f"{HEAD},Scale,Cable|a,40001,INT,0.001,W 1.203", wired(scale=0.001)),
        (f"{HEAD},Range|a,40001,REAL,0-1.000", wired(type="float32")),
        (f"{HEAD},Gain|a,40001,INT,0.1", wired(scale=0.1)),
        (f"{HEAD},Gain|a,40001,INT,1/100", wired(scale=0.01)),
        (f"{HEAD},小数位|a,40001,INT,2", wired(scale=0.01)),
        (f"{HEAD},Decimals|a,40001,REAL,2", wired(type="float32")),
        (f"{HEAD},Unit|a,40001,INT,0.1°C", wired(scale=0.1)),
        (f"{HEAD},Assigned to,Note|a,40001,INT,Li,Box 10 of 2x100 MW", wired()),
        (f"{HEAD},Range|a,40001,REAL,0-100", wired(type="float32")),
        (f"{HEAD},Range,Unit|a,40001,INT,0-100,0.1V", wired(scale=0.1)),
        (f"{HEAD},Range,Decimals|a,40001,INT,0-100,0", wired()),
        (f"{HEAD},Range,Scaling|a,40001,INT,0-100,None", wired()),
        (f"{HEAD},Raw Range,Range|a,40001,INT,4000-20000,-50~150 °C", wired(scale=0.0125, offset=-100)),
        (f"{HEAD},Raw,,EU,|,,,Min,Max,Min,Max|a,40001,INT,0,4000,0,800", wired(scale=0.2)),
        (f"{HEAD},Scaling,Raw Low,Raw High,EU Low,EU High|a,40001,INT,None,0,10,0,5", wired()),
        (f"{HEAD},Scale,Offset,Negate|a,40001,INT,2,5,1", wired(scale=-2, offset=-5)),
        (f"{HEAD}|b,40009,REAL||Inputs|Type,Name,Register|INT,a,30002", wired(1, table="input")),
        ("Loop,Register,数据类型 Data Type|a,40001,S16", wired()),
    ],
)
def test_what_a_list_settles_needs_no_option(init, listed, keys):
    said, tags = init(listed)
    assert tags == {"a": keys}, said


@pytest.mark.parametrize(
    ("listed", "given", "remedy", "keys"),
    [
        (f"{HEAD}|a,0x100,float", "", PLAIN, wired(256, "float32")),
        ("tag,address|a,0x100", "--type int16", f"--notation hex {PLAIN}", wired(256)),
        (f"{HEAD}|a,0102,INT|b,010A,INT", PLAIN, "--notation hex", wired(258)),
        ("tag,Address (hex),type,FC|a,0102,INT,03H", "", "--first-address 1", wired(257)),
        (f"{HEAD}|a,31200,INT", "", f"--notation decimal {PLAIN}", wired(31200)),
        (f"{HEAD}|a,31200,INT", "", "--notation modicon", wired(1199, table="input")),
        (f"{HEAD}|a,40005,INT|b,800,INT", "", PLAIN, wired(40005)),
        (f"{HEAD}|a,400001,INT|b,400000,INT", "", "--notation modicon --first-address 0", wired(1)),
        (f"{HEAD}|a,4x0001,INT", "--first-address 0", "--notation modicon", wired(1)),
        (f"{HEAD}|a,10004,REAL", "", PLAIN, wired(10004, "float32")),
        (f"{HEAD}|a,47001,REAL|b,47002,REAL", "", "--enron", wired(7000, "float32", enron=True)),
        (f"{HEAD}|b,47001,REAL|a,47002,REAL", "", "--skip-line 2", wired(7001, "float32")),
        (f"{HEAD}|a,%MD10,DINT", "", "--md-step 2", wired(20, "int32")),
        (f"{HEAD}|a,%IW3,INT", "", "--table input --first-address 0", wired(3, table="input")),
        (f"{HEAD},Register Type|a,7,INT,3", "--first-address 0", "--means 3=input", wired(7, table="input")),
        (f"{HEAD}|a,40001,Long", "", "--means Long=int64", wired(type="int64")),
        (f"{HEAD}|a,40001,Int|b,40003,Short", "", "--means Int=int32", wired(type="int32")),
        (f"{HEAD},Words|a,40001,INT,2", "", "--means INT=int32", wired(type="int32")),
        (f"{HEAD},Gain|a,40001,INT,10", "", "--gain divides", wired(scale=0.1)),
        (f"{HEAD},SF|a,40001,INT,1|b,40002,INT,-2", "", "--gain exponent", wired(scale=10)),
        (f"{HEAD},Scale,Decimals|a,40001,INT,0.1,2", "", "--ignore-column Decimals", wired(scale=0.1)),
        (f"{HEAD},CT Factor|a,40001,INT,40", "", "--column 'scale=CT Factor'", wired(scale=40)),
        (f"{HEAD},Span|a,40001,INT,0-800", "", "--raw-span 0..4000", wired(scale=0.2)),
        (f"{HEAD},Min,Max|a,40001,INT,0,800", "", "--raw-span 0..4000", wired(scale=0.2)),
        (f"{HEAD},Range|a,40001,INT,0-800", "", "--ignore-column Range", wired()),
        (f"{HEAD},Span|a,40001,INT,800", "", "--ignore-column Span", wired()),
        (f"{HEAD},I/O,Range|a,40001,INT,4-20mA,0-800", "", "--raw-span 0..4000", wired(scale=0.2)),
        (f"{HEAD},Raw,量程|a,40001,INT,4-20 mA,0-80", "", "--raw-span 400..2000", wired(scale=0.05, offset=-20)),
        (f"{HEAD},Scaling|a,40001,INT,Square Root", "", "--means 'Square Root=linear'", wired()),
        (f"{HEAD},Note|a,40001,INT,Grid voltage x0.1", "", "--column remark=Note", wired(scale=0.1)),
        (f"{HEAD},Note|a,40001,INT,Value * 100", "--column remark=Note", "--gain divides", wired(scale=0.01)),
        (f"{HEAD},Scale|a,40001,INT,#N/A", "", "--means '#N/A=2'", wired(scale=2)),
        (f"{HEAD},Unit|a,40001,INT,V/10", "", "--column remark=Unit", wired(scale=0.1)),
        (f"{HEAD},Precision|a,40001,INT,1", "", "--column decimals=Precision", wired(scale=0.1)),
        (
            f"{HEAD},In Lo,In Hi,Min,Max|a,40001,INT,0,4000,0,800",
            "",
            "--column raw-low=D --column raw-high=E",
            wired(scale=0.2),
        ),
        (f"{HEAD},Raw Range,Range|a,40001,INT,0-27.648,0-6912", "", "--decimal comma", wired(scale=0.25)),
        (f'{HEAD},Raw Range,Range|a,40001,INT,"0-27,648",0-6912', "", "--decimal point", wired(scale=0.25)),
        (f"{HEAD},Raw Min,Raw Max,Min,Max|a,40001,INT,0,4.000,0,1000", "", "--decimal comma", wired(scale=0.25)),
        (f"{HEAD},Range|a,40001,INT,0-6912", "--raw-span 0..27.648", "--decimal comma", wired(scale=0.25)),
        (f"{HEAD},Divisor|a,40001,INT,1.000", "", "--decimal comma", wired(scale=0.001)),
        (f"{HEAD},Scale|a,40001,INT,1.125", "", "--decimal point", wired(scale=1.125)),
        (f'{HEAD},Scale|a,40001,INT,"1,125"', "", "--decimal comma", wired(scale=1.125)),
        ("Wer,Wo,type|a,40001,INT", "", "--column address=Wo", wired()),
        ("a,40001", "--type int16", "--heading-row 0 --column tag=A --column address=B", wired()),
    ],
)
def test_a_refusal_names_the_options_that_settle_it(init, listed, given, remedy, keys):
    said, tags = init(listed, given)
    assert tags is None
    assert all(word in said for word in remedy.split() if word.startswith("--")), said
    said, tags = init(listed, f"{given} {remedy}")
    assert tags == {"a": keys}, said


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--column adress=B", "choose from tag, address"),
        ("--column scale=Gian", "has no column 'Gian'"),
        ("--means Long", "write it like Long=int32"),
        ("--sheet AI", "has no sheet 'AI'"),
        ("--raw-span 4000", "write it like 0..100"),
    ],
)
def test_a_mistyped_option_is_refused(init, options, cause):
    assert cause in init(f"{HEAD}|a,40001,INT", options)[0]


def test_a_separator_of_thousands_is_no_bit(init):
    assert "the address is '40.003'" in init(f"{HEAD}|a,40.003,INT", PLAIN)[0]


def test_a_failed_formula_is_no_blank_scale(init, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "list.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Tag", "Address", "Type", "Scale"])
        sheet.write_row(1, 0, ["a", 40_001, "INT"])
        sheet.write_formula(1, 3, "=1/0", None, "#DIV/0!")
    said, tags = init(tmp_path / "list.xlsx")
    assert tags is None
    assert "#DIV/0!" in said


def test_an_error_in_an_old_workbook_is_no_blank_scale(init):
    said, tags = init(Path(__file__).with_name("failed_scale.xls"))  # one line, whose Scale is the error #DIV/0!
    assert tags is None
    assert "#DIV/0!" in said


def test_sheets_are_chosen_or_named_as_unused_and_merged_cells_count(init, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "list.xlsx") as book:
        book.add_worksheet("Cover").write(0, 0, "Unit 1")
        for name, first in (("Old", 40_001), ("New", 40_011)):
            sheet = book.add_worksheet(name)
            rows = [["Tag", "Address", "Type", "Scale", "Cable"], ["b", first, "INT"], ["a", first + 1, "INT"]]
            for i, row in enumerate(rows):
                sheet.write_row(500 + i, 0, row)
            sheet.merge_range(501, 3, 502, 3, 0.1)
            sheet.write_row(501, 4, ["W1", "a note"])
    assert "--sheet" in init(tmp_path / "list.xlsx")[0]
    said, tags = init(tmp_path / "list.xlsx", "--sheet New")
    assert tags == {"a": wired(11, scale=0.1)}
    assert "sheets of the list were not used: Cover, Old." in said
    assert "columns of the list were not used: Cable, (column F)." in said


TYPE_NAMES = {
    "int16": ["INT16", "I16", "S16", "Short", "16位有符号整数", "signed 16-bit"],
    "uint16": ["Word", "U16", "UInt16", "16位无符号"],
    "int32": ["DINT", "I32", "Long"],
    "uint32": ["DWord", "U32", "32位无符号整型"],
    "float32": ["REAL", "Float", "F32", "浮点数"],
    "bcd16": ["BCD"],
}
PLAIN_FORMS = ("{}", "0x{:X}", "0x{:04x}", "{:04X}H", "16#{:X}")
FUNCTION_CODES = {
    "holding": ["3", "03", "0x03", "FC3", "03/06/16", "保持寄存器"],
    "input": ["4", "04H", "Input Register"],
}


def random_list(rng):
    """Return the rows of a list, its true wiring, and the true answer for each option that may be asked for."""
    table = rng.choice(["holding", "input"])
    digit = {"holding": 4, "input": 3}[table]
    first = rng.randint(0, 1)
    answers = {"--means": "Long=int32"}
    form = rng.choice([*PLAIN_FORMS, f"{digit}{{:04}}", f"{digit}{{:05}}", f"{digit}x{{:04}}"])
    if form in PLAIN_FORMS:
        address = rng.choice([0, 256, 9_990, 31_200])
        answers |= {"--table": table, "--first-address": first, "--notation": "decimal" if form == "{}" else "hex"}
    else:
        first = 1
        address = rng.choice([0, 256, 1_200])
        answers["--notation"] = "modicon"
    scaling = rng.choice(["scale", "gain", "decimals", "exponent", "spans", "signal", "unit"])
    answers |= {"--gain": "divides", "--raw-span": "4000..20000"}
    headings = [rng.choice(names) for names in (["Tag", "位号"], ["Register", "寄存器地址"], ["Data Type", "数据类型"])]
    extra = {"Note": "x"} | ({"功能码": rng.choice(FUNCTION_CODES[table])} if rng.random() < 0.5 else {})
    has_count = rng.random() < 0.5
    lines, wiring = [], {}
    for tag in "abcd":
        name = rng.choice(list(TYPE_NAMES))
        registers = int(name[-2:]) // 16
        decimals = 0 if name == "float32" else rng.randint(0, 3)
        scale = 10.0**-decimals
        offset = 0 if scaling not in ("spans", "signal") or name == "float32" else rng.choice([0, -50])
        low, high = (round(raw * scale + offset, 6) for raw in (4_000, 20_000))
        cells = dict(zip(headings, [tag, form.format(address + first), rng.choice(TYPE_NAMES[name])], strict=True))
        cells |= extra | ({"Register Count": registers} if has_count else {})
        cells |= {
            "scale": {"Multiplier": scale},
            "gain": {"Gain": 10**decimals},
            "decimals": {"小数位数": decimals},
            "exponent": {"Power of ten": -decimals},
            "spans": {"Raw Min": 4_000, "Raw Max": 20_000, "EU Min": low, "EU Max": high},
            "signal": {"Signal Type": "4-20 mA", "Range": f"{low} to {high}"},
            "unit": {"Unit": f"{scale}kW" if decimals else "kW"},
        }[scaling]
        lines.append(cells)
        wiring[tag] = wired(address, name, table, scale=scale, offset=offset)
        address += registers + rng.choice([0, 0, 5])
    order = rng.sample(list(lines[0]), len(lines[0]))
    titles = [["Register map"], []] * rng.randint(0, 3)
    return [*titles, order, *([line[heading] for heading in order] for line in lines)], wiring, answers


@pytest.mark.parametrize("seed", range(100))
def test_any_mix_of_forms_gives_its_wiring_once_the_refusals_are_answered(init, tmp_path, seed):
    rng = random.Random(seed)
    rows, wiring, answers = random_list(rng)
    path = tmp_path / "list"
    if rng.random() < 0.3:
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            for i, row in enumerate(rows):
                sheet.write_row(i, 1, row)
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=rng.choice(",;\t")).writerows(rows)
    options = ""
    said, tags = init(path, options, wiring)
    while tags is None:
        asked = [option for option in answers if option in said]
        assert asked, said
        options += "".join(f" {option} {answers.pop(option)}" for option in asked)
        said, tags = init(path, options, wiring)
    for tag, keys in wiring.items():
        assert {"scale": 1, "offset": 0} | tags[tag] == pytest.approx(keys, abs=1e-9), (rows, options)


def test_a_transform_that_gives_no_scale_is_not_passed_over(init):
    listed = f"{HEAD},Transform|a,40001,INT,scale(0.25)|b,40002,INT,scale(1.0)"
    said, tags = init(listed, "--column remark=Transform")
    assert tags is None
    assert "--means 'scale(0.25)=NUMBER'" in said
    assert init(listed, "--column scale=Transform --means 'scale(0.25)=0.25'")[1] == {"a": wired(scale=0.25)}
    assert init(listed, "--column remark=Transform", tags=("b",))[1] == {"b": wired(1)}


def test_a_line_without_a_name_is_found_by_its_second_name(init):
    listed = "variable name,address,type,documented name|a,40001,INT,Vin|,40002,INT,b|,40003,INT,a"
    assert init(listed, tags=("a", "b"))[1] == {"a": wired(), "b": wired(1)}
