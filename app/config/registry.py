"""The settings of one MLflow registry."""

from typing import Annotated

from pydantic import Field, HttpUrl, PositiveFloat, SecretStr

from app.config.sections import Name, Section
from bop_audit.schemas.audit import DEFAULT_PROJECT
from bop_audit.schemas.registry import Workspace

BASELINE_PATTERN = r"^@[A-Za-z0-9_-]+$"
Baseline = Annotated[str, Field(pattern=BASELINE_PATTERN)]


class Registry(Section):
    url: HttpUrl
    webhook_secret: SecretStr = Field(min_length=1)
    token: SecretStr | None = None
    username: str | None = None
    password: SecretStr | None = None
    workspace: Workspace | None = None
    project: Name = DEFAULT_PROJECT
    policy: Name | None = None
    alias: str | None = Field(None, pattern=r"^[A-Za-z0-9_-]+$")
    baseline: Baseline | None = None
    allowed_baselines: list[Baseline] = Field(default_factory=list)
    upload_wait_seconds: float = Field(600, ge=0)
    sweep_seconds: float = Field(300, ge=0)
    sweep_days: PositiveFloat = 7
