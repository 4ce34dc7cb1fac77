"""The version of the distribution, which the library and the service share."""

__version__ = "0.1.0"
