#!/bin/sh
# The entrypoint of services.Dockerfile. Its argument is `postgres` or `redis`.
set -eu

data=/tmp/data
if [ "$(id -u)" = 0 ]; then
    mkdir -p "$data"
    chown "$1" "$data"
    exec setpriv --reuid "$1" --regid "$1" --clear-groups sh "$0" "$1"
fi
mkdir -p "$data"
if [ "$1" = redis ]; then
    exec redis-server --dir "$data"
fi
initdb --pgdata "$data/postgres" --username postgres --auth trust --no-sync
exec postgres -D "$data/postgres" -k "$data" -c fsync=off
