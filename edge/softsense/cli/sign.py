"""`softsense sign` signs a model file."""

from pathlib import Path

import click

from softsense.bundle import load
from softsense.bundle.signatures import make_key, signed
from softsense.cli.options import FILE
from softsense.errors import InputError


@click.command()
@click.argument("model", type=FILE)
@click.option("--key", type=FILE, required=True, help="The file with the private key (Ed25519, in PEM format).")
@click.option("--new-key", is_flag=True, help="Create the key first, with a .pub file for the gateways.")
def command(model: Path, key: Path, new_key: bool) -> None:
    """Sign MODEL in place, for gateways that have trusted_keys. Its id stays the same."""
    bundle = load(model)
    if new_key:
        public = key.with_name(f"{key.name}.pub")
        if key.exists() or public.exists():
            raise InputError(f"{key} or {public} exists already, and gateways may trust it; leave out --new-key.")
        make_key(key, public)
        click.echo(f"Wrote {key}, to keep secret, and {public}, to list in gateway.trusted_keys.")
    signed(bundle, key).save(model)
    click.echo(f"Signed model {bundle.id} in {model}.")
