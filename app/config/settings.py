"""The operator's settings: `BOP_` variables, over the TOML file that `BOP_CONFIG` names."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    HttpUrl,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from app.config.registry import Registry
from app.config.sections import Name, Section
from app.config.store import Store
from bop_audit.errors import Invalid
from bop_audit.schemas.input_limits import MIB, InputLimits
from bop_audit.schemas.policy import PolicyRules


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


class Project(Section):
    require_policy: bool | list[Name] = False
    webhooks: dict[Name, Receiver] = Field(default_factory=dict)


class ConfiguredPolicy(PolicyRules):
    """A policy's table in the settings. Every key that is not a rule is a spec member."""

    @property
    def members(self) -> dict[str, Any]:
        members = dict(self.model_extra or {})
        columns = members.get("columns")
        if isinstance(columns, dict) and columns.get("subject") is not None:
            # Naming the ids would achieve nothing if a table could leave them blank.
            members.setdefault("require_subject", True)
        return members


class Settings(BaseSettings, InputLimits):
    model_config = SettingsConfigDict(
        env_prefix="BOP_", env_nested_delimiter="__", extra="forbid", frozen=True
    )

    database_url: SecretStr = SecretStr("sqlite:///bop-audit.db")
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    root_path: str = Field("", pattern=r"^(/[A-Za-z0-9_.~-]+)*$")
    public_url: HttpUrl | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    max_concurrent_uploads: PositiveInt = 32
    upload_idle_seconds: PositiveFloat = 60
    min_upload_bytes_per_second: PositiveInt = 8192
    child_tasks: PositiveInt = 2
    child_memory_bytes: int = Field(2048 * MIB, ge=256 * MIB)  # an idle child has about 100 MiB
    child_seconds: PositiveFloat = 1800
    small_work_seconds: PositiveFloat = 0.5
    max_queued_jobs: PositiveInt = 1000
    worker_threads: PositiveInt = 2
    poll_seconds: PositiveFloat = 0.2
    lease_seconds: PositiveFloat = 20
    max_attempts: PositiveInt = 5
    shutdown_seconds: PositiveFloat = 20
    webhook_timeout_seconds: PositiveFloat = 15
    webhook_retry_seconds: PositiveFloat = 5
    webhook_give_up_seconds: PositiveFloat = 24 * 3600
    metrics_projects: list[Name] | None = None
    policies: dict[Name, ConfiguredPolicy] = {}
    projects: dict[Name, Project] = {}
    mlflow: dict[Name, Registry] = {}
    stores: dict[Name, Store] = {}

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # The file's values arrive as arguments, and variables must override them.
        return env_settings, init_settings

    @model_validator(mode="after")
    def _named_policies_exist(self) -> Self:
        named = [registry.policy for registry in self.mlflow.values() if registry.policy]
        for project in self.projects.values():
            if isinstance(project.require_policy, list):
                named += project.require_policy
        for name in named:
            if name not in self.policies:
                raise ValueError(f"the policy {name!r} is used but not defined under [policies]")
        return self

    def project(self, name: str) -> Project:
        return self.projects.get(name, Project())

    def policy(self, name: str | None) -> ConfiguredPolicy:
        """The policy that a bound spec names, or one that asks nothing."""
        return self.policies.get(name or "", ConfiguredPolicy())


def load_settings() -> Settings:
    path = os.environ.get("BOP_CONFIG")
    try:
        values = tomllib.loads(Path(path).read_text(encoding="utf-8-sig")) if path else {}
    except (OSError, ValueError) as error:
        raise Invalid(
            "invalid_settings", f"BOP_CONFIG must name a readable TOML file: {error}"
        ) from None
    try:
        return Settings(**values)
    except SettingsError as error:
        raise Invalid("invalid_settings", f"A BOP_ variable is not JSON: {error}") from None
    except ValidationError as error:
        # Pydantic's own text quotes the values, and some are secrets.
        causes = "; ".join(
            f"{'.'.join(map(str, cause['loc'])) or 'settings'}: {cause['msg']}"
            for cause in error.errors()
        )
        raise Invalid("invalid_settings", f"Correct these settings: {causes}") from None
