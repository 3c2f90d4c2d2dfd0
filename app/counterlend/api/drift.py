"""The route for the drift report."""

from fastapi import APIRouter

from counterlend.api.routing import allow
from counterlend.keys.roles import Role

router = APIRouter(tags=["Reports"], dependencies=allow(Role.ANALYST))
