"""A user name, and a password that is kept out of the config, the log and unencrypted links."""

import os
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from softsense.errors import InputError
from softsense.settings.record import Record
from softsense.settings.toml import Location


class Credentials(Record, frozen=True, kw_only=True):
    """The base of all settings that name secrets. The password comes from a file or the environment."""

    password_file: Location = Location()
    password_env: Annotated[str, Meta(description="The environment variable that holds the password.")] = ""

    @property
    def authority_files(self) -> list[str]:
        """The paths of the link's bundles of trusted authorities. A path that is not set is empty."""
        return []

    @property
    def certificate_files(self) -> list[str]:
        """The paths of the link's certificates, each with its chain. A path that is not set is empty."""
        return []

    @property
    def secret_files(self) -> list[str]:
        """The paths of the link's private keys and password. A path that is not set is empty."""
        return [self.password_file]

    def password(self) -> str | None:
        """Read the password now, or return None if the config names none."""
        if self.password_env:
            if self.password_env not in os.environ:
                raise InputError("the variable that password_env names is not set")
            return os.environ[self.password_env]
        if not self.password_file:
            return None
        try:
            return Path(self.password_file).read_text("utf-8-sig").rstrip("\r\n")
        except (OSError, UnicodeError):
            raise InputError(f"password_file, {self.password_file}, cannot be read as UTF-8 text") from None


class Login(Credentials, frozen=True, kw_only=True):
    """The base of the settings of every link that logs in."""

    username: str = ""
    allow_unencrypted_password: bool = False

    def check_login(self, *, encrypted: bool, remedy: str) -> None:
        """Refuse a login that is incomplete or unsafe. `remedy` says how to switch on this link's encryption."""
        has_password = bool(self.password_file or self.password_env)
        if self.password_file and self.password_env:
            raise InputError("give password_file or password_env, not both")
        if has_password and not self.username:
            raise InputError("a password needs a username")
        if has_password and not (encrypted or self.allow_unencrypted_password):
            raise InputError(
                f"the password would cross the network unencrypted; {remedy}, or set allow_unencrypted_password"
            )
