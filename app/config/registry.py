"""The settings of one MLflow registry."""

from pydantic import Field, HttpUrl, PositiveFloat, SecretStr

from app.config.sections import Name, Section
from bop_audit.schemas.audit import DEFAULT_PROJECT


class Registry(Section):
    url: HttpUrl
    webhook_secret: SecretStr = Field(min_length=1)
    token: SecretStr | None = None
    username: str | None = None
    password: SecretStr | None = None
    project: Name = DEFAULT_PROJECT
    policy: Name | None = None
    alias: str | None = Field(None, pattern=r"^[A-Za-z0-9_-]+$")
    upload_wait_seconds: float = Field(600, ge=0)
    sweep_seconds: float = Field(300, ge=0)
    sweep_days: PositiveFloat = 7
