"""A user name, and a password that is kept out of the config, the log and unencrypted links."""

import os
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from softsense.errors import InputError
from softsense.settings.record import Record
from softsense.settings.toml import Location


class Login(Record, frozen=True, kw_only=True):
    username: str = ""
    password_file: Location = Location()
    password_env: Annotated[str, Meta(description="The environment variable that holds the password.")] = ""
    allow_unencrypted_password: bool = False

    def check_login(self, encrypted: bool, remedy: str) -> None:
        if self.password_file and self.password_env:
            raise InputError("give password_file or password_env, not both")
        if (self.password_file or self.password_env) and not self.username:
            raise InputError("a password needs a username")
        if (self.password_file or self.password_env) and not (encrypted or self.allow_unencrypted_password):
            raise InputError(
                f"the password would cross the network unencrypted; {remedy}, or set allow_unencrypted_password"
            )

    def password(self) -> str | None:
        if self.password_env:
            if self.password_env not in os.environ:
                raise InputError("the variable that password_env names is not set")
            return os.environ[self.password_env]
        try:
            return Path(self.password_file).read_text("utf-8-sig").rstrip("\r\n") if self.password_file else None
        except (OSError, UnicodeError):
            raise InputError(f"password_file, {self.password_file}, cannot be read as UTF-8 text") from None
