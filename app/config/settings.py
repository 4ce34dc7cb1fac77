"""The operator's settings: `BOP_` variables, over the TOML file that `BOP_CONFIG` names."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    HttpUrl,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from app.config.receiver import Receiver
from app.config.registry import Registry
from app.config.runtime import RuntimeSettings
from app.config.sections import Name, Section
from app.config.sign_in import OpenId
from app.config.store import Store
from bop_audit.errors import Invalid
from bop_audit.schemas.policy import PolicyRules


class Project(Section):
    require_policy: bool | list[Name] = False
    webhooks: dict[Name, Receiver] = Field(default_factory=dict)


class ConfiguredPolicy(PolicyRules):
    """A policy's table in the settings. Every key that is not a rule is a spec field."""

    @property
    def fixed(self) -> dict[str, Any]:
        """The spec fields that it sets, with those that follow from them."""
        fixed = dict(self.model_extra or {})
        columns = fixed.get("columns")
        if isinstance(columns, dict) and columns.get("subject") is not None:
            # Naming the ids would achieve nothing if a table could leave them blank.
            fixed.setdefault("require_subject", True)
        if lists := [name for name in ("exclude_groups", "fallback_groups") if fixed.get(name)]:
            fixed.setdefault("chosen_in_advance", lists)
        return fixed

    @property
    def approvals_needed(self) -> int:
        return max(self.required_approvals, int(self.require_review))


class Settings(BaseSettings, RuntimeSettings):
    model_config = SettingsConfigDict(
        env_prefix="BOP_", env_nested_delimiter="__", extra="forbid", frozen=True
    )

    database_url: SecretStr = SecretStr("sqlite:///bop-audit.db")
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    root_path: str = Field("", pattern=r"^(/[A-Za-z0-9_.~-]+)*$")
    public_url: HttpUrl | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    metrics_projects: list[Name] | None = None
    policies: dict[Name, ConfiguredPolicy] = {}
    projects: dict[Name, Project] = {}
    mlflow: dict[Name, Registry] = {}
    stores: dict[Name, Store] = {}
    oidc: OpenId | None = None
    session_hours: float = Field(12, gt=0, le=720)
    allowed_origins: list[
        Annotated[str, Field(pattern=r"^https?://[A-Za-z0-9.-]+(:[0-9]+)?$")]
    ] = []
    signing_key: Path | None = None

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
