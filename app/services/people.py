"""People who sign in through OpenID Connect, and everybody's sessions in the console."""

import secrets
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from app.config.settings import Settings
from app.services.context import Context
from app.services.keys import Caller, Role, secret_digest, working_key
from app.services.releases.signoffs import PERSON_PREFIX, is_person
from app.storage.database import Lock, Now, hold, now
from app.storage.rows import insert, rows_in_any_project
from app.storage.schema import people, sessions
from bop_audit.errors import Forbidden, NotFound


@dataclass(frozen=True)
class Person:
    id: str
    groups: list[str]


def roles_of(settings: Settings, groups: Collection[str]) -> dict[str, set[Role]]:
    """By project. They are worked out at each request, so a change of settings holds at once."""
    found: dict[str, set[Role]] = {}
    for grant in settings.oidc.roles if settings.oidc else ():
        if grant.group in groups:
            found.setdefault(grant.project, set()).add(Role(grant.role))
    return found


def caller_of(settings: Settings, person: Person, project: str | None) -> Caller | None:
    """In that project, or without one in the first that the settings give them."""
    roles = roles_of(settings, person.groups)
    project = project or next(iter(roles), "")
    if project not in roles:
        return None
    return Caller(
        project,
        max(roles[project], key=list(Role).index),
        person.id,
        further_roles=frozenset(roles[project]),
    )


def admit(context: Context, claims: Mapping[str, Any]) -> Person:
    """The person whom checked claims name. Somebody in no listed group is not even recorded."""
    config = context.settings.oidc
    assert config is not None
    claimed = claims.get(config.groups_claim)
    claimed = claimed if isinstance(claimed, list) else [claimed]
    groups = [grant.group for grant in config.roles if grant.group in claimed]
    if not groups:
        raise Forbidden("no_role", "None of your groups has a role here. Ask the operator for one.")
    identity = secret_digest(orjson.dumps([claims["iss"], claims["sub"]]).decode())
    name = next((str(claims[each])[:200] for each in ("name", "email") if claims.get(each)), None)
    with context.database.read() as connection:
        row = rows_in_any_project(connection, people, identity=identity).first()
    if row is None or name not in (None, row.name):
        with context.database.write() as connection:
            hold(connection, Lock.KEYS)
            known = rows_in_any_project(connection, people, identity=identity)
            if not known.first():
                insert(
                    connection, people, id=PERSON_PREFIX + secrets.token_hex(8), identity=identity
                )
            [row] = known.update(name=name)
    return Person(row.id, groups)


def names_of(context: Context, ids: Iterable[str | None]) -> dict[str, str]:
    wanted = people.c.id.in_([each for each in ids if is_person(each)])
    with context.database.read() as connection:
        return {
            row.id: row.name
            for row in rows_in_any_project(connection, people).where(wanted).all()
            if row.name
        }


def forget(context: Context, person_id: str) -> None:
    with context.database.write() as connection:
        rows_in_any_project(connection, sessions, caller=person_id).delete()
        if not rows_in_any_project(connection, people, id=person_id).update(name=None):
            raise NotFound(
                "person_not_found", "Nobody has that id: take it from a review's `submitted_by`."
            )


def open_session(context: Context, caller: Caller, groups: Sequence[str] = ()) -> str:
    """The secret for a cookie. Only its hash is kept."""
    token = secrets.token_urlsafe(32)
    with context.database.write() as connection:
        rows_in_any_project(connection, sessions).where(sessions.c.expires_at < Now()).delete()
        insert(
            connection,
            sessions,
            hash=secret_digest(token),
            caller=caller.name,
            groups=orjson.dumps(groups).decode(),
            project=caller.project,
            expires_at=now(connection) + round(context.settings.session_hours * 3_600_000),
        )
    return token


def in_session(context: Context, token: str) -> tuple[Caller | None, list[str]]:
    """Who it is, and the projects that they may switch to. A key's session ends with the key."""
    with context.database.read() as connection:
        found = rows_in_any_project(connection, sessions, hash=secret_digest(token))
        if (row := found.where(sessions.c.expires_at > Now()).first()) is None:
            return None, []
        if not is_person(row.caller):
            return working_key(connection, id=row.caller), []
    person = Person(row.caller, orjson.loads(row.groups))
    return caller_of(context.settings, person, row.project), [
        *roles_of(context.settings, person.groups)
    ]


def switch_project(context: Context, token: str, project: str) -> None:
    if project not in in_session(context, token)[1]:
        raise Forbidden("no_role", "You have no role in that project.")
    with context.database.write() as connection:
        rows_in_any_project(connection, sessions, hash=secret_digest(token)).update(project=project)


def close_session(context: Context, token: str) -> None:
    with context.database.write() as connection:
        rows_in_any_project(connection, sessions, hash=secret_digest(token)).delete()
