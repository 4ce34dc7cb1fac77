"""The client's methods for reviews, the gate, links, comparisons and keys."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pydantic_core import to_jsonable_python

from bop_audit.client.connection import Connection, Reply, audit_path, parse, segment
from bop_audit.rollouts import Gate
from bop_audit.schemas.access import DEFAULT_LINK_SECONDS, Key, Link, NewKey, NewLink, RoleName
from bop_audit.schemas.audit import AuditedModel
from bop_audit.schemas.comparison import Comparison
from bop_audit.schemas.proof import SigningKey, SigningKeys
from bop_audit.schemas.review import Review, ReviewDecision


class ReviewRoutes:
    _connection: Connection

    def review(
        self,
        audit_id: str,
        decision: ReviewDecision,
        *,
        reviewer: str,
        reason: str | None = None,
        expires_at: datetime | str | None = None,
        rejection_id: str | None = None,
    ) -> Review:
        """Approve, waive or reject an audit, or lift a rejection of its version.

        A waiver is for everybody, and needs a `reason` and `expires_at`. A time without a zone is
        in UTC. `lift` needs a `reason` and the `rejection_id`.
        """
        return self._create(
            Review,
            audit_path(audit_id, "reviews"),
            decision=decision,
            reviewer=reviewer,
            reason=reason,
            expires_at=expires_at,
            rejection_id=rejection_id,
        )

    def reviews(self, audit_id: str) -> Iterator[Review]:
        """An audit's reviews, newest first."""
        return self._each(Review, audit_path(audit_id, "reviews"))

    def gate(
        self,
        model: str,
        model_version: str | int,
        *,
        policy: str | None = None,
        rollout: bool = False,
        digest: str | None = None,
    ) -> Gate:
        """Whether a version may be released to everybody now: read `allowed`.

        Pass `rollout=True` only if you serve by group. A partial release is then allowed too, and
        the answer's `rollout` says who may get the model. `digest` comes from `model_digest`.
        """
        query = _gate_query(model, model_version, policy, digest) | {"rollout": rollout}
        return parse(Gate, self._connection.request("GET", "/v1/gate", params=query))

    def release_attestation(
        self,
        model: str,
        model_version: str | int,
        *,
        policy: str | None = None,
        digest: str | None = None,
    ) -> bytes:
        """A signed permission to release, as a file's content. A closed gate raises."""
        query = _gate_query(model, model_version, policy, digest)
        return self._connection.request("GET", "/v1/gate/attestation", params=query).content

    def attestation(self, audit_id: str) -> bytes:
        """What an audit found, signed, as a file's content."""
        return self._connection.request("GET", audit_path(audit_id, "attestation")).content

    def export(self, audit_id: str) -> bytes:
        """A zip for an outside auditor, which `bop-audit verify` checks."""
        return self._connection.request("GET", audit_path(audit_id, "export")).content

    def signing_keys(self) -> list[SigningKey]:
        """The public keys that check both, the newest first."""
        return parse(SigningKeys, self._connection.request("GET", "/v1/signing-keys")).items

    def models(self) -> Iterator[AuditedModel]:
        """The project's models, each with its latest audit."""
        return self._each(AuditedModel, "/v1/models")

    def compare(self, audit_id: str, other_id: str) -> Comparison:
        """Two audits side by side, with all their groups in `items`, changed findings first."""
        path = audit_path(audit_id, "compare", segment(other_id))
        first, *rest = (parse(Comparison, page) for page in self._connection.pages(path, {}))
        items = [item for page in (first, *rest) for item in page.items]
        return first.model_copy(update={"items": items, "next_cursor": None})

    def share(
        self, audit_id: str, *, expires_in: int = DEFAULT_LINK_SECONDS, min_group_size: int = 0
    ) -> NewLink:
        """Make a link whose `url` opens the report without a key, for `expires_in` seconds."""
        path = audit_path(audit_id, "links")
        return self._create(NewLink, path, expires_in=expires_in, min_group_size=min_group_size)

    def links(self, audit_id: str) -> Iterator[Link]:
        """An audit's links, newest first, without their addresses."""
        return self._each(Link, audit_path(audit_id, "links"))

    def revoke_link(self, audit_id: str, link_id: str) -> None:
        self._connection.request("DELETE", audit_path(audit_id, "links", segment(link_id)))

    def create_key(
        self, role: RoleName, *, name: str | None = None, expires_at: datetime | str | None = None
    ) -> NewKey:
        """Make a key of this project. Its secret is in `key`, this once. It needs an admin key."""
        return self._create(NewKey, "/v1/keys", role=role, name=name, expires_at=expires_at)

    def keys(self) -> Iterator[Key]:
        """The project's keys, newest first. It needs an admin key."""
        return self._each(Key, "/v1/keys")

    def revoke_key(self, key_id: str, *, keep_descendants: bool = False) -> None:
        """Revoke a key, and the keys that descend from it. It needs an admin key."""
        params = {"keep_descendants": keep_descendants}
        self._connection.request("DELETE", f"/v1/keys/{segment(key_id)}", params=params)

    def _create(self, kind: type[Reply], path: str, **fields: Any) -> Reply:
        body = to_jsonable_python(fields)
        return parse(kind, self._connection.request("POST", path, repeatable=False, json=body))

    def _each(self, kind: type[Reply], path: str) -> Iterator[Reply]:
        return (parse(kind, item) for item in self._connection.items(path, {}))


def _gate_query(
    model: str, version: str | int, policy: str | None, digest: str | None
) -> dict[str, Any]:
    query = {"model": model, "model_version": version, "policy": policy, "digest": digest}
    return {name: value for name, value in query.items() if value is not None}
