"""A later release may add values to any enum in a reply, and the client must read those too."""

from pydantic import ValidationInfo, ValidatorFunctionWrapHandler, WrapValidator

# The validation context of a reply, which may come from a newer service.
FROM_A_SERVICE = {"any_enum_value": True}


def _check(value: object, check: ValidatorFunctionWrapHandler, info: ValidationInfo) -> object:
    return value if info.context is FROM_A_SERVICE and isinstance(value, str) else check(value)


OPEN_ENUM = WrapValidator(_check)
