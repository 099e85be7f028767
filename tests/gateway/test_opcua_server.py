"""The gateway's OPC UA server, as node-opcua sees it. asyncua's client makes the requests that must be refused."""

import asyncio
import json
import shutil
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import pytest
from asyncua import Client, ua
from msgspec import structs

from made_up import linear, with_spec
from peers.programs import free_port, softsense, wait_for
from site_under_test import holding
from softsense.sensor.limit.settings import LimitSettings
from softsense.settings import limits
from softsense.settings.toml import convert, with_paths_from
from softsense.sinks import AdviceReport, Context, ForecastPoint, LimitReport, Message, Offer, Payload
from softsense.sinks.opcua import session
from softsense.sinks.opcua.sink import Settings, open_sink
from softsense.sinks.opcua.trust import TrustedClients
from softsense.sources.opcua.certificates import read_certificates

TIME = "2027-01-05T08:00:00.000Z"
OFFER = Offer(leads=(60_000,), limit=LimitSettings(high=50), dose_tag="dose", dose_unit="t/h")
ENCRYPTED = ("Basic256Sha256", "SignAndEncrypt")


def model(unit="mg/m3"):
    plain = linear({("a", 0, 1): 1.0}, period=200)
    return with_spec(plain, output=structs.replace(plain.spec.output, unit=unit, low=5.0, high=40.0))


def estimate(quality="good", value=7.0, valid_for=60):
    numbers = {"value": value, "low": value and value - 1, "high": value and value + 1, "quality": quality}
    payload = Payload(
        time=TIME,
        valid_until=TIME,
        seq=0,
        raw=value,
        unit="mg/m3",
        reasons=() if quality == "good" else ("held:a",),
        model="m",
        forecast=(ForecastPoint(lead_s=60, for_time=TIME, value=9.0, low=6.0, high=12.0, quality="uncertain"),),
        limit=LimitReport(alarm="pre_alarm", high=50, chance=0.6),
        advice=AdviceReport(state="advised", input="dose", dose=3.0, present=2.0, unit="t/h"),
        **numbers,
    )
    return Message("y", payload, created=time.monotonic(), expires=time.monotonic() + valid_for)


@pytest.fixture
def serve(tmp_path, opcua_folder, started):
    def serve(**keys):
        for name in ("opcua-cert.der", "opcua-key.pem"):
            shutil.copy(opcua_folder / name, tmp_path)
        port = free_port()
        unused = dict.fromkeys(("submit", "add_lab_result", "sources", "tags", "scan"))
        context = Context(
            gateway_name="unit1", state_dir=tmp_path, sensors={"y": model()}, offers={"y": OFFER}, **unused
        )
        sink = open_sink(with_paths_from(convert({"port": port, **keys}, Settings), tmp_path), context)
        url = f"opc.tcp://127.0.0.1:{port}"
        return started(SimpleNamespace(sink=sink, port=port, url=url, context=context, stop=sink.close))

    return serve


def trust_the_rejected(folder):
    shutil.copytree(folder / "opcua-rejected", folder / "opcua-trusted")


def await_heard(dcs, name, status, value):
    wait_for(lambda: [(last["status"], last["value"]) for last in dcs.ask("heard", name)[-1:]] == [(status, value)])


@pytest.mark.slow
@pytest.mark.parametrize("security", [(), ENCRYPTED, ("Aes256_Sha256_RsaPss", "Sign")], ids=str)
def test_node_opcua_browses_reads_and_subscribes_and_cannot_write(serve, dcs, tmp_path, security):
    server = serve(
        **({"security": security[0].replace("_", ""), "mode": security[1]} if security else {"security": "none"})
    )
    if security:
        assert "BadSecurityChecksFailed" in dcs.ask("connect", server.port, *security)["error"]
        trust_the_rejected(tmp_path)
    assert dcs.ask("connect", server.port, *security) == {"namespace": 2}
    variables = dcs.ask("browse", dcs.ask("browse")["y"])
    assert variables["value"] == "y.value"
    properties = dcs.ask("browse", "y.value")
    assert dcs.ask("read", properties["EURange"])["value"] == {"low": 5, "high": 50}
    assert dcs.ask("read", properties["EngineeringUnits"])["value"]["displayName"]["text"] == "mg/m3"

    dcs.ask("subscribe", "y.value", 100)  # No change of status may hide in this deadband.
    await_heard(dcs, "y.value", "BadWaitingForInitialData", None)
    for quality, status, value in [("good", "Good", 7), ("uncertain", "Uncertain", 7), ("bad", "Bad", None)]:
        server.sink.publish([estimate(quality, value and float(value))])
        await_heard(dcs, "y.value", status, value)
        assert dcs.ask("read", "y.value") == {"value": value, "status": status, "time": TIME}
        assert dcs.ask("read", "y.high")["status"] == status
    assert dcs.ask("read", "y.reasons")["value"] == ["held:a"]

    server.sink.publish([estimate()])
    await_heard(dcs, "y.value", "Good", 7)
    assert dcs.ask("write", "y.value", 99) == "BadNotWritable"
    read = {name: dcs.ask("read", node) for name, node in variables.items()}
    expected = {"value": 7, "low": 6, "high": 8, "quality": "good", "reasons": [], "forecast_1min_high": 12}
    expected |= {"alarm": "pre_alarm", "alarm_code": 2, "limit": 50, "chance": 0.6, "advised_dose": 3}
    assert {name: read[name]["value"] for name in expected} == expected
    assert (read["forecast_1min"]["status"], read["average"]["status"]) == ("Uncertain", "BadNoData")

    server.sink.publish([estimate(valid_for=0.3)])  # Nothing follows, as when the scan hangs.
    await_heard(dcs, "y.value", "BadNoCommunication", None)
    left = {name: dcs.ask("read", node)["value"] for name, node in variables.items()}
    known = {name: value for name, value in left.items() if value is not None}
    assert known == {"quality": "bad", "alarm": "unknown", "alarm_code": 0, "advice": "withheld"}


@pytest.mark.slow
def test_a_reload_changes_the_nodes_and_keeps_the_subscriptions(serve, dcs):
    server = serve(security="none")
    dcs.ask("connect", server.port)
    server.sink.publish([estimate()])
    for name in ("y.value", "y.chance"):
        dcs.ask("subscribe", name)
    await_heard(dcs, "y.chance", "Good", 0.6)
    sensors = {"y": model(), "y.value": model(), "烟气 ns=1;i=5": model()}
    server.sink.on_reload(replace(server.context, sensors=sensors, offers={}))
    await_heard(dcs, "y.chance", "BadNodeIdUnknown", None)
    assert dcs.ask("browse").keys() == sensors.keys()
    assert "chance" not in dcs.ask("browse", "sensors/y")
    server.sink.publish([estimate(value=8.0)])
    await_heard(dcs, "y.value", "Good", 8)

    server.sink.on_reload(replace(server.context, sensors={"y": model("ppm")}))
    await_heard(dcs, "y.value", "BadWaitingForInitialData", None)
    assert dcs.ask("read", "y.value/EngineeringUnits")["value"]["displayName"]["text"] == "ppm"
    assert list(dcs.ask("browse")) == ["y"]


def test_a_refused_client_that_keeps_trying_is_logged_once(opcua_folder, tmp_path, caplog):
    clients = TrustedClients(str(tmp_path / "trusted"), tmp_path)
    (certificate,) = read_certificates(opcua_folder / "opcua-cert.der")
    for _ in range(3):
        clients.note_rejected(certificate)
    assert caplog.text.count("refused the client") == 1


def test_an_encrypted_server_gives_no_session_on_a_plain_channel(serve):
    server = serve()

    async def ask_for_a_session():
        client = Client(server.url)
        await client.connect_sessionless()
        assert [entry.SecurityMode.name for entry in await client.get_endpoints()] == ["SignAndEncrypt"]
        with pytest.raises(ua.uaerrors.BadSecurityPolicyRejected):
            await client.create_session()
        with pytest.raises(ua.uaerrors.BadSessionIdInvalid):
            await client.uaclient.activate_session(ua.ActivateSessionParameters())
        await client.disconnect_sessionless()

    asyncio.run(ask_for_a_session())


def test_a_client_can_change_nothing_and_its_subscriptions_are_bounded(serve):
    server = serve(security="none")

    async def try_everything():
        async with Client(server.url) as client, Client(server.url) as other:
            node = client.get_node("ns=2;s=y.value")
            objects = client.nodes.objects
            for attempt in (
                lambda: objects.add_variable(2, "new", 1.0),
                lambda: client.delete_nodes([node]),
                lambda: objects.add_reference(node, ua.ObjectIds.Organizes),
                lambda: client.nodes.server.call_method(ua.NodeId(ua.ObjectIds.Server_GetMonitoredItems), 1),
                lambda: client.uaclient.register_server(ua.RegisteredServer()),
            ):
                with pytest.raises(ua.uaerrors.BadServiceUnsupported):
                    await attempt()
            with pytest.raises(ua.uaerrors.BadNotWritable):
                await node.set_writable()

            params = ua.CreateSubscriptionParameters(
                RequestedPublishingInterval=0.001, RequestedMaxKeepAliveCount=10**6
            )
            granted = [
                await client.uaclient.create_subscription(params, print) for _ in range(session.MAX_SUBSCRIPTIONS)
            ]
            assert granted[0].RevisedPublishingInterval == 50
            assert granted[0].RevisedMaxKeepAliveCount * 0.05 < limits.IDLE_SECONDS / 2
            with pytest.raises(ua.uaerrors.BadTooManySubscriptions):
                await client.uaclient.create_subscription(params, print)
            (status,) = await other.uaclient.delete_subscriptions([granted[0].SubscriptionId])
            assert status.name == "BadSubscriptionIdInvalid"

        admin = Client(server.url)
        admin.set_user("admin")
        with pytest.raises(ua.uaerrors.BadIdentityTokenRejected):
            await admin.connect()

    asyncio.run(try_everything())


@pytest.mark.slow
def test_the_listeners_limits_hold(serve, dcs, monkeypatch):
    server = serve(security="none")
    dcs.ask("connect", server.port)

    def connect():
        return socket.create_connection(("127.0.0.1", server.port), timeout=10)

    with ExitStack() as stack:
        links = [stack.enter_context(connect()) for _ in range(limits.MAX_CLIENTS)]
        assert links[0].recv(1) == b""
        assert dcs.ask("read", "y.quality")["value"] == "bad"
    with connect() as link, pytest.raises(ConnectionError):
        link.sendall(b"MSGF" + struct.pack("<I", 2**30))
        for _ in range(10):  # This is too slow to count as a flood.
            link.sendall(bytes(limits.MAX_MESSAGE_BYTES // 3))
            time.sleep(0.6)
    monkeypatch.setattr(limits, "IDLE_SECONDS", 0.2)
    with connect() as silent:
        assert silent.recv(1) == b""


@pytest.mark.slow
def test_commission_checks_the_server_and_its_loop_test_reaches_the_dcs(site, device, broker, dcs):
    port = free_port()
    device.start().set_float(0, 10)
    site.configure({"y": model()}, {"a": holding(0)}, device.port, broker.start().port, opcua_server={"port": port})

    def findings(*words, status):
        checks = json.loads(softsense("commission", site.config, "--json", *words, status=status).stdout)["checks"]
        return {(row["check"], row["result"]): row["detail"] for row in checks if row["subject"] == "opcua_server"}

    assert "`softsense certificate`" in findings(status=1)["output", "fail"]
    softsense("certificate", "--folder", site.folder, "--address", "127.0.0.1")
    site.start()
    wait_for(lambda: "BadSecurityChecksFailed" in dcs.ask("connect", port, *ENCRYPTED)["error"])
    wait_for(lambda: "opcua_server refused the client" in site.logged())
    site.stop()
    assert "trusts no client" in findings(status=0)["output", "warn"]
    shutil.copytree(site.folder / "state/opcua-rejected", site.folder / "opcua-trusted")
    with ThreadPoolExecutor() as pool:
        test = pool.submit(findings, "--loop-test", "y", 12.5, "--loop-for", "4s", status=0)
        wait_for(lambda: time.sleep(0.2) or "error" not in dcs.ask("connect", port, *ENCRYPTED), timeout=40)
        wait_for(lambda: dcs.ask("read", "y.value")["value"] == 12.5)
        assert dcs.ask("read", "y.value")["status"] == "Uncertain"
        assert dcs.ask("read", "y.reasons")["value"] == ["loop_test"]
        assert test.result().keys() == {("output", "pass"), ("loop test", "pass")}
