#!/bin/sh
# Write the .env that docker-compose.yml needs: new passwords, and the folder of your tapes.
set -eu

fail() {
    echo "$1" >&2
    exit 2
}

[ $# -eq 1 ] && [ -d "$1" ] ||
    fail "Usage: $0 FOLDER, an existing folder that holds your tapes and product files."
files=$(CDPATH= cd -- "$1" && pwd)
case $files in *\'* | *\\ | *'
'*) fail "Compose cannot read a folder name with a quote, a line break or a final backslash." ;; esac
env_file=$(dirname -- "$0")/../.env
[ ! -e "$env_file" ] || fail ".env exists, and PostgreSQL keeps the passwords it was created with."

settings="COUNTERLEND_FILES='$files'
COUNTERLEND_USER=$(id -u):$(id -g)"
for name in POSTGRES_PASSWORD COUNTERLEND_DATABASE_PASSWORD MLFLOW_DATABASE_PASSWORD \
    GRAFANA_PASSWORD GRAFANA_SECRET_KEY; do
    settings="$settings
$name=$(openssl rand -hex 24)"
done
umask 077
printf '%s\n' "$settings" >"$env_file"
echo "Wrote .env. Grafana's user is admin, and its password is GRAFANA_PASSWORD there."
