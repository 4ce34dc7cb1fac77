"""The settings of one receiver of webhooks."""

import re

from pydantic import HttpUrl, SecretStr, field_validator

from app.config.sections import Section


class Receiver(Section):
    url: HttpUrl
    secret: SecretStr

    @field_validator("secret")
    @classmethod
    def _is_a_key(cls, secret: SecretStr) -> SecretStr:
        encoded = secret.get_secret_value().removeprefix("whsec_")
        if not re.fullmatch(r"(?:[A-Za-z0-9+/]{4}){4,}(?:[A-Za-z0-9+/]{2,3}={0,2})?", encoded):
            raise ValueError("write whsec_ and then the output of `openssl rand -base64 32`")
        return secret

    @property
    def secret_bytes(self) -> int:
        return len(self.secret.get_secret_value().removeprefix("whsec_").rstrip("=")) * 3 // 4
