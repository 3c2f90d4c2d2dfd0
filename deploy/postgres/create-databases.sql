-- A database and an owner each for Counterlend and MLflow. Neither can connect to the other's.
-- Run by psql 15 or later, as a superuser, with both passwords in the environment.
\set ON_ERROR_STOP on
\getenv counterlend_password COUNTERLEND_DATABASE_PASSWORD
\getenv mlflow_password MLFLOW_DATABASE_PASSWORD

CREATE ROLE counterlend LOGIN PASSWORD :'counterlend_password';
CREATE DATABASE counterlend OWNER counterlend;
REVOKE ALL ON DATABASE counterlend FROM PUBLIC;

CREATE ROLE mlflow LOGIN PASSWORD :'mlflow_password';
CREATE DATABASE mlflow OWNER mlflow;
REVOKE ALL ON DATABASE mlflow FROM PUBLIC;
