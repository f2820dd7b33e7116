"""The packages that the base install leaves out."""

from importlib.util import find_spec

from oilbird.errors import InputError


def require(extra: str, purpose: str, *packages: str) -> None:
    """`purpose` ends in its verb, as in "the viewer needs"."""
    for package in packages:
        if find_spec(package) is None:
            raise InputError(f"{purpose} {package}: pip install 'oilbird[{extra}]'")
