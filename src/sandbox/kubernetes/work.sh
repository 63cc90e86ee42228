# shellcheck shell=sh disable=SC2154 # $in is the folder that this script arrived in
# The functions that the supervisor calls in the work container, where agents, setup and checks run.

# Runs the command that $in/command describes. $1 is the signal that asks it to stop. The command
# gets that signal when an empty line comes on stdin or the connection ends.
# Its input is the file $in/stdin. Without that file, it gets each line on stdin that starts with ">",
# and the line "." ends its input.
run_command() {
    cd /ralph/work/tree || exit
    stop_signal=$1
    command=$(cat "$in/command") || exit
    if [ ! -e "$in/stdin" ]; then
        mkfifo "$in/stdin" || exit
        exec 6<>"$in/stdin"
    fi
    exec 3<"$in/stdin" 4<&0
    rm -rf "$in"
    # This byte tells the supervisor that all further output is the command's.
    printf +
    # This shell would print a message of its own if a signal ended the command.
    exec 5>&2 2>/dev/null
    trap : HUP INT TERM
    {
        while IFS= read -r line <&4 && [ -n "$line" ]; do
            if [ "$line" = . ]; then exec 6>&-; else printf '%s\n' "${line#>}" >&6; fi
        done
        signal_all "$stop_signal"
        sleep 2
        signal_all KILL
    } >/dev/null 5>&- &
    exec 6>&-
    (eval "$command" && exec "$@" <&3 2>&5 3<&- 4<&- 5>&-)
    code=$?
    # A process that the command left running would hold the connection open.
    signal_all KILL
    exit "$code"
}

# Kills all processes and removes the temporary files. Prints how many processes have ever been killed
# for lack of memory.
clean_up() {
    signal_all KILL
    for path in /tmp/* /tmp/.[!.]* /dev/shm/* /dev/shm/.[!.]*; do
        [ "$path" != /tmp/worker ] || continue
        # A mount from the pod template stays as it is.
        [ ! -e "$path" ] || grep -qF " $path" /proc/mounts || remove "$path"
    done
    sed -n 's/^oom_kill //p' /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control 2>/dev/null
    exit 0
}

# Checks that the image has the programs that ralphd needs, and can commit. $1 is the agent's program,
# and $2 is the relay's. Each may be empty.
probe() {
    # Claude Code runs its commands with bash.
    [ "$1" != claude ] || set -- "$@" bash
    for program in git find xargs stat grep sed "$@"; do
        [ -z "$program" ] || command -v "$program" >/dev/null || { echo "$program" && exit 42; }
    done
    signal_all 0
    export HOME=/tmp
    git init -q /ralph/work/probe &&
        git -C /ralph/work/probe -c user.name=probe -c user.email=probe@localhost commit -q --allow-empty -m probe
}
