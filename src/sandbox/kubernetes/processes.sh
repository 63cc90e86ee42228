# shellcheck shell=sh
# The functions that both containers need.

# Sends the signal $1 to every process except the caller and keeper.sh. If keeper.sh is not process 1,
# other containers share the process namespace, and their processes must not get the signal.
signal_all() {
    grep -qs ralphd-keeper /proc/1/cmdline || {
        echo "the container shares its processes with others" >&2
        exit 1
    }
    kill "-$1" -1 2>/dev/null || :
}

# Like rm -rf, but also removes folders whose permissions a command took away.
remove() {
    rm -rf -- "$@" 2>/dev/null || { find "$@" -type d -exec chmod u+rwx {} \; 2>/dev/null || : && rm -rf -- "$@"; }
}
