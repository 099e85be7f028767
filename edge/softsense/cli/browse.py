"""`softsense browse` shows an OPC UA server's endpoints, certificate and nodes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from cryptography import x509
from cryptography.hazmat.primitives import hashes

from softsense.cli.options import FILE, json_option, json_text
from softsense.errors import InputError
from softsense.files import write_file
from softsense.sources.opcua import browsing
from softsense.sources.opcua.certificates import SERVER_CERTIFICATE, as_der, read_certificates, thumbprint
from softsense.sources.opcua.endpoints import Endpoint
from softsense.sources.opcua.walk import Variable
from softsense.tag_names import normalise_name
from softsense.text.table import format_cell, format_table

MAX_ROWS = 200  # More than these would push the endpoints and the certificate off the screen.


@click.command()
@click.argument("url")
@click.option(
    "--find", "words", multiple=True, metavar="NAME", help="List only the nodes whose names contain this text."
)
@click.option("--under", default=browsing.OBJECTS, metavar="NODE", help="List only the nodes below this one.")
@click.option("--pin", is_flag=True, help=f"Save the certificate as {SERVER_CERTIFICATE}, once you confirm it.")
@click.option("--fingerprint", metavar="HEX", help="Save the certificate without asking, if it has this fingerprint.")
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    help="The folder that holds the certificates.",
)
@click.option("--username", help="Log in as this user.")
@click.option("--password-file", type=FILE, help="Read the password from this file.")
@json_option
def command(
    url: str,
    words: tuple[str, ...],
    under: str,
    pin: bool,
    fingerprint: str | None,
    folder: Path,
    username: str | None,
    password_file: Path | None,
    json: bool,
) -> None:
    """List the endpoints, certificate and variables of the server at URL, such as opc.tcp://host:4840.

    Nothing is written to the server. The exit status is 1 if its variables could not be listed.
    """
    endpoints = browsing.list_endpoints(url)
    certificate = _certificate_of(endpoints)
    result: dict[str, Any] = {
        "endpoints": [_describe_endpoint(endpoint) for endpoint in endpoints],
        "certificate": _describe_certificate(certificate) if certificate else None,
    }
    is_pinning = pin or fingerprint is not None
    if is_pinning or not json:
        click.echo(_server_text(result), err=json)
    if is_pinning:
        _pin(certificate, folder / SERVER_CERTIFICATE, fingerprint)
    login = {key: str(value) for key, value in (("username", username), ("password_file", password_file)) if value}
    try:
        settings = browsing.choose_settings(url, endpoints, folder, **login)
        tree = browsing.list_variables(settings, under)
    except InputError as error:
        result |= {"security": None, "nodes": [], "complete": False, "problem": str(error)}
    else:
        nodes = [
            {"node": variable.node, "path": variable.path, "name": variable.display_name}
            for variable in _matching(tree.variables, words)
        ]
        security = f"{settings.security} {settings.mode}" if settings.is_secured else "none"
        result |= {"security": security, "nodes": nodes, "complete": tree.is_complete, "problem": None}
    click.echo(json_text(result) if json else _nodes_text(result))
    if result["problem"]:
        raise SystemExit(1)


def _certificate_of(endpoints: Sequence[Endpoint]) -> x509.Certificate | None:
    """Prefer the certificate of an endpoint that the gateway can be secured with."""
    best_first = sorted(endpoints, key=lambda endpoint: not (endpoint.is_supported and endpoint.mode))
    return next((endpoint.certificate for endpoint in best_first if endpoint.certificate), None)


def _describe_endpoint(endpoint: Endpoint) -> dict[str, object]:
    return {
        "security": endpoint.security,
        "mode": endpoint.mode or None,
        "logins": endpoint.logins,
        "supported": endpoint.is_supported,
    }


def _describe_certificate(certificate: x509.Certificate) -> dict[str, str]:
    return {
        "subject": certificate.subject.rfc4514_string(),
        "issuer": certificate.issuer.rfc4514_string(),
        "valid_from": f"{certificate.not_valid_before_utc:%Y-%m-%d}",
        "valid_until": f"{certificate.not_valid_after_utc:%Y-%m-%d}",
        "sha1": thumbprint(certificate),
        "sha256": certificate.fingerprint(hashes.SHA256()).hex(),
    }


def _pin(certificate: x509.Certificate | None, path: Path, fingerprint: str | None) -> None:
    """Save the certificate once a person has vouched for it. The link that it came over proves nothing."""
    if certificate is None:
        raise InputError("the server shows no certificate to pin; turn on security there.")
    if path.exists() and read_certificates(path)[0] != certificate:
        raise InputError(f"{path} holds another certificate, which a gateway may use; move it away first.")
    description = _describe_certificate(certificate)
    if fingerprint is None:
        click.confirm("Does the server's own screen show the same fingerprint?", abort=True, err=True)
    elif "".join(filter(str.isalnum, fingerprint.lower())) not in (description["sha1"], description["sha256"]):
        raise InputError("the server's certificate has another fingerprint, so it is not pinned; check the URL.")
    if not path.exists():
        write_file(path, as_der(certificate))
    click.echo(f"Pinned in {path}. Name that file as server_cert_file.\n", err=True)


def _matching(variables: Sequence[Variable], words: Sequence[str]) -> Sequence[Variable]:
    if not words:
        return variables
    wanted = [normalise_name(word) for word in words]
    return [
        variable
        for variable in variables
        if any(word in name for name in browsing.names_of(variable) for word in wanted)
    ]


def _server_text(result: dict[str, Any]) -> str:
    rows = [
        [entry["security"], entry["mode"], ", ".join(entry["logins"]), "yes" if entry["supported"] else "no"]
        for entry in result["endpoints"]
    ]
    text = format_table(["Security", "Mode", "Logins", "Supported"], rows)
    if result["certificate"]:
        rows = [[key.replace("_", " "), value] for key, value in result["certificate"].items()]
        text += "\n\n" + format_table(["Certificate", ""], rows)
    return text + "\n"


def _nodes_text(result: dict[str, Any]) -> str:
    if result["problem"]:
        return format_cell(f"The nodes cannot be listed: {result['problem']}.")
    nodes = result["nodes"]
    rows = [[entry["node"], "/".join(entry["path"])] for entry in nodes[:MAX_ROWS]]
    lines = [format_table(["Node", "Path"], rows), "", f"Found {len(nodes):,}, with security {result['security']}."]
    if len(nodes) > MAX_ROWS:
        lines.append(f"Only the first {MAX_ROWS} are shown. Use --find for fewer, or --json for all.")
    if not result["complete"]:
        lines.append(f"The search stopped at its limit of {browsing.WALK_LIMITS}. Use --under to search one branch.")
    return "\n".join(lines)
