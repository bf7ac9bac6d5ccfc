"""The world's people have addresses under .test, which email-validator, and so pydantic's EmailStr, refuses.

Its own switch for tests admits them. That also stops its look-ups in DNS, which no world answers.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .patches import Patches


def install(patches: Patches) -> None:
    patches.on_import("email_validator", lambda module: patches.set(module, "TEST_ENVIRONMENT", True))
