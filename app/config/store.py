"""The settings of one object store, and which URLs lie in it."""

from urllib.parse import unquote

from pydantic import Field, PositiveFloat, SecretStr, field_validator

from app.config.sections import Name, Section


class Store(Section):
    url: str = Field(pattern=r"^(s3|gs|az|abfss)://[^/:?#\s]+(/[^?#]*)?$")
    projects: list[Name] = Field(min_length=1)
    options: dict[str, SecretStr | bool | int] = Field(default_factory=dict)
    give_up_seconds: PositiveFloat = 3600
    upload_wait_seconds: float = Field(600, ge=0)

    @field_validator("url")
    @classmethod
    def _ends_a_folder(cls, url: str) -> str:
        # Without the slash, s3://holdouts would let s3://holdouts-of-others through.
        return url.rstrip("/") + "/"

    def path_of(self, url: str) -> str | None:
        """What follows the prefix in `url`, or None unless that plainly names an object in it."""
        if not (url.startswith(self.url) and url.isprintable()) or set(url) & set("?#"):
            return None
        path = url.removeprefix(self.url)
        # A server or a proxy may undo escapes, or take a backslash for a slash.
        steps = unquote(path).replace("\\", "/").split("/")
        return None if any(step.strip() in ("", ".", "..") for step in steps) else path
