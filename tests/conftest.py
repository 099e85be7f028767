import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from peers.libmodbus import Libmodbus, compile_server
from peers.mosquitto import Mosquitto, Subscriber
from peers.programs import program, unavailable
from peers.wire import MODBUS, FramedWire
from site_under_test import Site

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

LONGEST_FILES = ("test_tutorial.py", "test_field_guide.py", "test_install.py", "test_installer.py")


def pytest_collection_modifyitems(items):
    """The longest files start first, so that no worker is left running one of them alone at the end."""
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)


@pytest.fixture
def started():
    """Stops, at the end of the test, whatever is passed through it."""
    things = []
    yield lambda thing: things.append(thing) or thing
    for thing in reversed(things):
        thing.stop()


@pytest.fixture(scope="session")
def libmodbus_binary(tmp_path_factory):
    return compile_server(tmp_path_factory.mktemp("libmodbus"))


@pytest.fixture
def device(libmodbus_binary, tmp_path, started):
    return started(Libmodbus(libmodbus_binary, tmp_path))


@pytest.fixture
def wire(device, started):
    return started(FramedWire(device.port, MODBUS))


@pytest.fixture
def broker(tmp_path, started):
    return started(Mosquitto(tmp_path))


@pytest.fixture
def scada(broker, started):
    return started(Subscriber(broker.start().port))


@pytest.fixture
def site(tmp_path, started):
    return started(Site(tmp_path))


@pytest.fixture(scope="session")
def real_data():
    if "SOFTSENSE_DATA" not in os.environ:
        pytest.skip("SOFTSENSE_DATA does not name a folder of real plant data")
    return Path(os.environ["SOFTSENSE_DATA"])


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(
        [program("mount"), "-t", "tmpfs", "-o", "size=4m", "none", folder], capture_output=True
    ).returncode:
        unavailable("the right to mount a small disk")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)
