"""An OpenID provider: discovery, the code flow with PKCE, and the checking of its tokens."""

import hashlib
import secrets
import time
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote_plus

import httpx
from joserfc import jwt
from joserfc.errors import InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet

from app.config.sign_in import OpenId
from bop_audit.errors import Unauthenticated, Unavailable

# Never `none`, and never HMAC, whose key the client knows too.
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512"]
_KEPT_SECONDS, _REFRESH_SECONDS, _LEEWAY_SECONDS = 300, 5, 30
Claims = dict[str, Any]


@lru_cache(maxsize=16)
def _fetch(url: str, _period: tuple[int, int]) -> Any:
    return httpx.get(url, timeout=10).raise_for_status().json()


def _document(url: str, seconds: int = _KEPT_SECONDS) -> Any:
    """At most this old."""
    try:
        return _fetch(url, (seconds, int(time.monotonic() // seconds)))
    except (httpx.HTTPError, ValueError) as error:
        detail = (
            "The sign-in provider does not answer. Try again, or ask the operator to check "
            "`oidc.issuer`."
        )
        raise Unavailable("provider_unavailable", detail) from error


def _refused(why: str) -> Unauthenticated:
    return Unauthenticated("invalid_token", f"Sign-in failed: {why}. Sign in again.")


def _provider(config: OpenId) -> Claims:
    found: Claims = _document(config.issuer.rstrip("/") + "/.well-known/openid-configuration")
    if found.get("issuer") != config.issuer:
        raise _refused("the provider calls itself by another name than `oidc.issuer`")
    return found


def begin(config: OpenId, return_url: str) -> tuple[str, dict[str, str]]:
    """Where to send the browser, and the secrets that only that browser may come back with."""
    flow = {name: secrets.token_urlsafe(48) for name in ("state", "nonce", "code_verifier")}
    challenge = urlsafe_b64encode(hashlib.sha256(flow["code_verifier"].encode()).digest())
    query = {
        "response_type": "code",
        "client_id": config.client_id,
        "redirect_uri": return_url,
        "scope": config.scopes,
        "state": flow["state"],
        "nonce": flow["nonce"],
        "code_challenge": challenge.decode().rstrip("="),
        "code_challenge_method": "S256",
    }
    endpoint = httpx.URL(_provider(config)["authorization_endpoint"])
    return str(endpoint.copy_merge_params(query)), flow


def finish(
    config: OpenId, return_url: str, flow: Mapping[str, str], answer: Mapping[str, str]
) -> Claims:
    state = flow.get("state", "")
    if not (state and secrets.compare_digest(state.encode(), answer.get("state", "").encode())):
        raise _refused("it was not begun in this browser, or took too long")
    if "code" not in answer or answer.get("iss", config.issuer) != config.issuer:
        raise _refused("the provider did not grant it")
    provider = _provider(config)
    grant = {
        "grant_type": "authorization_code",
        "code": answer["code"],
        "code_verifier": flow.get("code_verifier", ""),
        "redirect_uri": return_url,
    }
    try:
        tokens = _exchange(config, provider["token_endpoint"], grant)
        claims = checked(config, tokens.get("id_token", ""), config.client_id)
        is_ours = claims.get("azp", config.client_id) == config.client_id
        if not is_ours or claims.get("nonce") != flow.get("nonce", ""):
            raise _refused("the token was made for another sign-in")
        if config.groups_claim not in claims and "userinfo_endpoint" in provider:
            bearer = {"Authorization": f"Bearer {tokens.get('access_token')}"}
            more = httpx.get(provider["userinfo_endpoint"], headers=bearer, timeout=10).json()
            claims = (more if more.get("sub") == claims["sub"] else {}) | claims
    except (httpx.HTTPError, ValueError):
        raise _refused("the provider refused the code, or this service's `client_secret`") from None
    return claims


def _exchange(config: OpenId, endpoint: str, grant: dict[str, str]) -> Any:
    """A client with a secret sends it as RFC 6749 says: form-encoded, by basic authentication."""
    if config.client_secret is None:
        reply = httpx.post(endpoint, data=grant | {"client_id": config.client_id}, timeout=10)
    else:
        login = quote_plus(config.client_id), quote_plus(config.client_secret.get_secret_value())
        reply = httpx.post(endpoint, data=grant, auth=login, timeout=10)
    return reply.raise_for_status().json()


def checked(config: OpenId, token: str, audience: str) -> Claims:
    """A token's claims, if its signature, algorithm, issuer, audience and expiry all hold."""
    url = _provider(config)["jwks_uri"]
    try:
        try:
            found = jwt.decode(token, KeySet.import_key_set(_document(url)), _ALGORITHMS)
        except InvalidKeyIdError:  # the provider may have changed its keys
            found = jwt.decode(
                token, KeySet.import_key_set(_document(url, _REFRESH_SECONDS)), _ALGORITHMS
            )
        jwt.JWTClaimsRegistry(
            leeway=_LEEWAY_SECONDS,
            iss={"essential": True, "value": config.issuer},
            aud={"essential": True, "value": audience},
            exp={"essential": True},
            sub={"essential": True},
        ).validate(found.claims)
    except (JoseError, ValueError, TypeError):
        raise _refused(
            "the token has expired, or is not this provider's for this service"
        ) from None
    return found.claims
