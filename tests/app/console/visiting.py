import re
from contextlib import contextmanager

from tests.support import bearer, http_client


def token_of(visitor):
    return re.search(r'name="csrf" value="(\w+)"', visitor.get("/sign-in").text)[1]


def send(visitor, path, **fields):
    return visitor.post(path, data={"csrf": token_of(visitor), **fields})


def key_for(service, role, project="default"):
    return bearer(service, role, project)["Authorization"].split()[1]


@contextmanager
def signed_in(service, role=None, project="default"):
    with http_client(str(service.base_url), headers={"Accept": "text/html"}) as visitor:
        if role:
            visitor.key = key_for(service, role, project)
            assert send(visitor, "/sign-in", key=visitor.key).status_code == 303
        yield visitor
