"""The textbook build: a FastAPI route, `pred_contribs`, and one SQLAlchemy commit per request."""

import os

import numpy as np
import sqlalchemy as sa
import xgboost
from fastapi import FastAPI
from pydantic import BaseModel

DECISIONS = sa.Table(
    "textbook_decisions",
    sa.MetaData(),
    sa.Column("id", sa.BigInteger, primary_key=True),
    sa.Column("application_id", sa.Text, unique=True),
    sa.Column("features", sa.JSON),
    sa.Column("answer", sa.JSON),
)


class Application(BaseModel):
    application_id: str
    features: dict[str, float]


def create_app() -> FastAPI:
    app = FastAPI()
    engine = sa.create_engine(os.environ["TEXTBOOK_DATABASE_URL"], pool_size=20)
    booster = xgboost.Booster({"nthread": 1}, model_file=os.environ["TEXTBOOK_MODEL"])

    @app.post("/v1/decisions")
    def decide(application: Application) -> dict[str, object]:
        names, row = list(application.features), np.array([[*application.features.values()]])
        shares = booster.predict(xgboost.DMatrix(row, nthread=1), pred_contribs=True)[0]
        pd = float(1 / (1 + np.exp(-shares.sum())))
        reasons = [names[index] for index in np.argsort(-shares[:-1])[:4]]
        answer = {"pd": pd, "decision": "approve" if pd < 0.15 else "decline", "reasons": reasons}
        with engine.begin() as connection:
            connection.execute(DECISIONS.insert(), {**application.model_dump(), "answer": answer})
        return answer

    return app
