from concurrent.futures import ThreadPoolExecutor

from app.services.audits.idempotency import reserve
from tests.support import bearer, eventually, paused_upload, post, upload

KEY = {"Idempotency-Key": "release-7"}
TABLE = b"g,h,label,generic,personalized\na,b,1,0,1\n"


def test_the_same_request_returns_the_first_audit(serve, database_url):
    client = serve(database_url=database_url)
    first, again = (upload(client, TABLE, KEY, groups=["g"]) for _ in range(2))

    assert again.json() == first.json()
    assert "idempotent-replayed" in again.headers
    assert "idempotent-replayed" not in first.headers
    for other in (
        upload(client, TABLE, KEY, groups=["h"]),
        upload(client, TABLE + b"a,b,0,0,0\n", KEY, groups=["g"]),
    ):
        assert (other.status_code, other.json()["code"]) == (422, "idempotency_key_reused")


def test_a_refused_request_frees_its_key(serve):
    client = serve()
    assert post(client, headers=KEY, confidence=2).status_code == 422
    assert post(client, headers=KEY).status_code == 201


def test_projects_do_not_share_keys(serve):
    client = serve()
    ids = {post(client, headers=KEY | bearer(client, project=p)).json()["id"] for p in "ab"}
    assert len(ids) == 2


def test_a_twin_in_flight_is_a_conflict(serve, database_url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    client = serve(database_url=database_url, temp_dir=folder)
    with paused_upload(client, **KEY) as finish:
        eventually(lambda: list(folder.iterdir()))
        assert post(client, headers=KEY).status_code == 409
        assert finish() == 201


def test_a_dead_requests_reservation_lapses(serve, database_url):
    client = serve(database_url=database_url, lease_seconds=0.5)
    reserve(client.context, "default", KEY["Idempotency-Key"])
    assert eventually(lambda: post(client, headers=KEY).status_code == 201)


def test_fifty_concurrent_posts_make_one_audit(serve, database_url):
    # With reservations that lapse at once, only the final transaction stands between twins.
    lapsing = serve(database_url=database_url, worker=False, lease_seconds=0.02)
    clients = [serve(database_url=database_url), lapsing]

    def send(number):
        for _ in range(200):
            reply = post(clients[number % 2], headers=KEY)
            if reply.status_code not in (409, 503):
                break
        return reply.json()["id"]

    with ThreadPoolExecutor(50) as pool:
        ids = set(pool.map(send, range(50)))
    assert [item["id"] for item in lapsing.get("/v1/audits").json()["items"]] == list(ids)
