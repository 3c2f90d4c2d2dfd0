"""Jobs for the tests, in a module that a child process can import quickly."""

import os
import time

from counterlend.errors import InvalidInputError


def echo(database, clock, product, arguments):
    if arguments.get("fail") == "plainly":
        raise InvalidInputError("Mend the question.")
    if arguments.get("fail") == "badly":
        raise KeyError("an applicant's value")
    return {"product": product, **arguments}


def crash(job):
    os._exit(1)


def hang(job):
    time.sleep(600)
