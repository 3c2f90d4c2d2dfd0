"""Programs from outside Python that some tests drive."""

import os
import shutil

import pytest


def need_program(name, debian_package):
    """Its path. Without it the test is skipped, or fails when REQUIRE_PROGRAMS is set."""
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if found is None:
        notice = f"{name} is not installed (Debian: apt-get install {debian_package})."
        (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)(notice)
    return found
