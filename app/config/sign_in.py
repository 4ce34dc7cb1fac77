"""Sign-in through OpenID Connect."""

from typing import Literal

from pydantic import Field, SecretStr

from app.config.sections import Name, Section


class Grant(Section):
    group: str
    project: Name
    role: Literal["read", "review", "write", "admin"]


class OpenId(Section):
    issuer: str = Field(pattern=r"^(https://|http://(localhost|127\.0\.0\.1|\[::1\])([:/]|$))")
    client_id: str
    client_secret: SecretStr | None = None
    scopes: str = "openid profile email"
    groups_claim: str = "groups"
    audience: str | None = None  # of the access tokens that the API is to take
    roles: tuple[Grant, ...] = ()
