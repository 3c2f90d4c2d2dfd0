"""The console of a Bank, visited without a browser."""

import re

from starlette.testclient import TestClient

from counterlend.console.app import create_site
from counterlend.jobs.claims import Claims
from counterlend.server.job_kinds import perform
from tests.support.bank import NAME

HOME = f"/products/{NAME}"


class Site(TestClient):
    def __init__(self, bank, url="https://lender.example"):
        super().__init__(create_site(bank.settings, bank.clock), url, follow_redirects=False)
        self.bank = bank

    def sign_in(self, role):
        response = self.post("/sign-in", data={"key": self.bank.keys[role]})
        assert response.status_code == 303, response.text
        return response

    def page(self, path="", status=200, **query):
        response = self.get(HOME + path, params=query or None)
        assert response.status_code == status, response.text
        return response.text

    @property
    def csrf(self):
        page = self.get("/products/none/").text
        return re.search(r'name="csrf" value="(\w+)"', page)[1]

    def submit(self, path, **fields):
        return self.post(HOME + path, data={"csrf": self.csrf, **fields})

    def follow(self, response):
        assert response.status_code == 303, response.text
        return self.get(response.headers["location"])


def run_jobs(bank):
    """Do what the background process would."""
    for releases in True, False:
        claims = Claims(bank.database, bank.clock, releases=releases)
        while job := claims.take():
            perform(bank.database, bank.clock, job)
