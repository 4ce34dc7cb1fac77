"""The settings of one receiver of webhooks."""

import re

from pydantic import HttpUrl, SecretStr, ValidationInfo, field_validator

from app.config.sections import Section


class Receiver(Section):
    url: HttpUrl
    secret: SecretStr
    previous_secret: SecretStr | None = None

    @field_validator("secret", "previous_secret")
    @classmethod
    def _is_a_key(cls, secret: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        # Standard Webhooks asks for 24 bytes. A shorter secret may still be on its way out.
        least = 8 if info.field_name == "secret" else 4
        pattern = rf"(whsec_)?([A-Za-z0-9+/]{{4}}){{{least},}}([A-Za-z0-9+/]{{2,3}}={{0,2}})?"
        if secret is not None and not re.fullmatch(pattern, secret.get_secret_value()):
            raise ValueError("write whsec_ and then the output of `openssl rand -base64 32`")
        return secret
