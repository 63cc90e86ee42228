# shellcheck shell=sh
# Runs a command once this container sees the token $1 in the files $3, $4 and $5, which were written just before
# it started. $2 is the message for a missing program. See freshness.rs.
has_token() { read -r ralphd_seen <"$2" && [ "$ralphd_seen" = "$1" ]; }
is_current() { has_token "$1" "$3" && has_token "$1" "$4" && has_token "$1" "$5"; }
for _ in 1 2 3 4 5; do
    if is_current "$@" 2>/dev/null; then
        rm -f -- "$3"
        command -v "$6" >/dev/null || { printf 'ralphd: %s\n' "$2" >&2 && exit 127; }
        shift 5
        exec "$@"
    fi
    sleep 1
done
exit 113
