"""A table that comes in parts: labels in one, and each model's predictions in another."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from bop_audit.errors import AuditError, spec_error
from bop_audit.tables.columns import loose
from bop_audit.tally.shape import Attribute, Shape


@dataclass(frozen=True)
class Parts:
    """A table, and others that each hold ids and one model's predictions."""

    file: object
    generic: object = None
    personalized: object = None

    @property
    def models(self) -> dict[str, object]:
        given = {"generic": self.generic, "personalized": self.personalized}
        return {role: source for role, source in given.items() if source is not None}


def part_shapes(parts: Parts, shape: Shape, join_on: str | None) -> dict[str, Shape]:
    """What to read from each part. In all of them, the id plays the role of `subject`."""
    if join_on is None:
        raise spec_error(
            "The predictions come as separate tables: set `join_on` to the column of ids that all "
            "of them have.",
            "/join_on",
        )
    if unused := sorted(parts.models.keys() - shape.models.keys()):
        raise spec_error(
            f"There is a `{unused[0]}` part, but `columns.{unused[0]}` is null: name its column, "
            "or leave the part out.",
            f"/columns/{unused[0]}",
        )
    # Where rows and people have different ids, the person's id is read as one more attribute.
    person = shape.subject if loose(shape.subject or join_on) != loose(join_on) else None
    main = replace(
        shape,
        attributes=(*shape.attributes, *([Attribute(person)] if person else [])),
        models={role: name for role, name in shape.models.items() if role not in parts.models},
        subject=join_on,
    )
    # Every reader expects an attribute, so that is the role in which a part's predictions are read.
    return {"file": main} | {
        role: Shape(attributes=(Attribute(shape.models[role]),), subject=join_on)
        for role in parts.models
    }


@contextmanager
def naming_the_part(role: str) -> Iterator[None]:
    try:
        yield
    except AuditError as error:
        error.detail = f"In the `{role}` part: {error.detail}"
        error.args = (error.detail,)
        raise
