# shellcheck shell=sh disable=SC2154 # $in is the folder that this script arrived in
# The functions that the supervisor calls in a pod's sidecar, the container named "clerk". No command of
# the project runs here, and none can write the objects or the index that these functions use.
# A call's input files are in $in. The files that it leaves in $out are its reply.
set -eu
tree=/ralph/work/tree home=/ralph/tmp/worker agent=/ralph/run/agent hidden=/ralph/private/hidden
out=$in/out
export HOME=/ralph/private GIT_DIR=/ralph/private/git GIT_WORK_TREE=$tree GIT_OBJECT_DIRECTORY=/ralph/store/objects
export GIT_CONFIG_NOSYSTEM=1 GIT_LITERAL_PATHSPECS=1 LC_ALL=C

# Makes $1 a writable folder, and replaces anything else of that name.
ensure_folder() {
    if [ -L "$1" ] || [ ! -d "$1" ]; then rm -f -- "$1" && mkdir -- "$1"; fi
    if [ ! -r "$1" ] || [ ! -w "$1" ] || [ ! -x "$1" ]; then chmod u+rwx -- "$1"; fi
}

# Succeeds if no folder above the relative path $1 is a link.
is_plain() {
    above=$1
    while [ "$above" != "${above%/*}" ]; do
        above=${above%/*}
        [ ! -L "$above" ] || return 1
    done
}

# Moves the file $1 to the relative path $2, following no link.
put() {
    rest=$2 above=.
    while [ "$rest" != "${rest#*/}" ]; do
        above=$above/${rest%%/*} rest=${rest#*/}
        ensure_folder "$above"
    done
    remove "./$2"
    mv "$1" "./$2"
}

# Copies the relative path $1 into the reply as $2, if it is a plain file of at most $3 bytes.
fetch() {
    if is_plain "$1" && [ ! -L "$1" ] && [ -f "$1" ] && [ "$(stat -c %s "./$1")" -le "$3" ]; then
        cp "./$1" "$out/$2" || :
    fi
}

# Lets the pod live for $1 more seconds. See keeper.sh.
renew_lease() {
    echo $(($(date +%s) + $1)) >"$in/lease"
    mv "$in/lease" "/ralph/store/lease.$$"
    mv "/ralph/store/lease.$$" /ralph/store/lease
}

# Prepares the sidecar's own repository, and enters the worktree.
begin() {
    mkdir -p "$out" "$GIT_DIR/refs" "$GIT_DIR/info" "$GIT_OBJECT_DIRECTORY/pack"
    echo 'ref: refs/heads/none' >"$GIT_DIR/HEAD"
    cp "$in/exclude" "$GIT_DIR/info/exclude"
    ensure_folder "$tree"
    cd "$tree"
}

reply() {
    mkdir -p "$out"
    tar -cf - -C "$out" .
}

# After a connection broke, an earlier call may still be running.
kill_earlier_calls() {
    signal_all KILL
    rm -f "$GIT_DIR/index.lock"
    for old in /ralph/private/errand.*; do [ "$old" = "$in" ] || remove "$old"; done
}

# Stores the settings and the pack that the supervisor sent.
receive_objects() {
    for file in config shallow info/attributes; do
        [ ! -f "$in/git/$file" ] || cp "$in/git/$file" "$GIT_DIR/$file"
    done
    printf '[core]\n\tcheckStat = default\n\ttrustctime = true\n\tsafecrlf = false\n' >>"$GIT_DIR/config"
    if [ ! -f "$in/pack" ]; then
        :
    elif [ "$(stat -c %s "$in/pack")" -lt 100000 ]; then
        git unpack-objects -q <"$in/pack"
    else
        git index-pack --stdin --fix-thin <"$in/pack" >/dev/null
    fi
}

# Removes the paths on stdin, and the folders that this leaves empty.
remove_listed() {
    # shellcheck disable=SC2016 # for the inner shell
    xargs -0 -r sh -c 'rm -rf -- "$@" || exit
        for path; do
            path=${path%/}
            [ "$path" = "${path%/*}" ] || [ ! -d "${path%/*}" ] || rmdir -p -- "${path%/*}" 2>/dev/null || :
        done' sh
}

untracked() { git ls-files -z --others --exclude-standard; }

remove_untracked() {
    untracked >"$in/to_remove"
    remove_listed <"$in/to_remove"
}

write_out() { git read-tree --reset -u "$1"; }

# Restores the permissions that a command took away. Removes pipes and sockets, so that git never opens one.
sanitize() {
    find . -type d ! -perm -700 -exec chmod u+rwx {} \; -o -type f ! -perm -400 -exec chmod u+r {} \; \
        -o ! -type d ! -type f ! -type l -exec rm -f {} \;
}

list_untracked() { untracked >"$out/untracked"; }

# Replies with the lists from which status.rs builds the worktree's status.
list_status() {
    list_untracked
    git ls-files -z --others --exclude-from="$in/keep" >"$out/unkept"
    git ls-files -z --others --ignored --directory --exclude-from="$in/keep" >"$out/kept"
}

list_tracked() { git ls-files -z >"$out/tracked"; }

remove_empty_folders() { git clean -fdq; }

list_empty_folders() { find . -name .git -prune -o -type d -empty -print0 >"$out/empty"; }

restore_folder() { if is_plain "$1"; then mkdir -- "$1" 2>/dev/null || :; fi; }

# Replies with those of the paths in $in/expected that are gone.
list_missing() {
    # shellcheck disable=SC2016 # for the inner shell
    xargs -0 -r sh -c 'for path; do [ -e "$path" ] || [ -L "$path" ] || printf "%s\0" "$path"; done' sh \
        <"$in/expected" >"$out/missing"
}

# Restores the tracked files to the tree $1. The reply lists those that differed in "changed".
restore_tracked() {
    git update-index -q --refresh
    git diff-files --quiet --ignore-submodules && return
    # Git also finds a difference in a file whose stored line endings disagree with its attributes.
    # shellcheck disable=SC2016 # for the inner shell
    git diff-files --name-only -z --ignore-submodules | xargs -0 -r sh -c 'for path; do
        git diff-files --quiet --ignore-cr-at-eol -- "$path" &&
            [ "$(git hash-object --no-filters -- "$path")" = "$(git rev-parse ":0:$path")" ] || printf "%s\0" "$path"
    done' sh >"$out/changed"
    write_out "$1"
}

# Runs git in the private repository, which is the one that commands see.
private_git() { env -u GIT_OBJECT_DIRECTORY GIT_DIR="$tree/.git" git "$@"; }

private_id() { private_git --no-replace-objects rev-parse --verify --quiet "$1"; }

# Replaces the private repository. It borrows the sidecar's objects, which commands can only read.
create_private_git() {
    remove .git
    cp -R "$in/git" .git
    sed -n 's/^ref: //p' "$in/git/HEAD" >"$HOME/branch"
    mkdir -p .git/objects/info .git/objects/pack .git/refs/heads .git/refs/tags
    echo "$GIT_OBJECT_DIRECTORY" >.git/objects/info/alternates
    [ ! -f "$GIT_DIR/index" ] || cp -p "$GIT_DIR/index" .git/index
    [ ! -s "$in/stages" ] || private_git update-index -z --index-info <"$in/stages"
    [ ! -s "$in/absent" ] || private_git update-index -z --skip-worktree --stdin <"$in/absent"
    ensure_folder "$home"
}

put_home() { (cd "$home" && put "$@"); }

put_home_if_absent() { [ -e "$home/$2" ] || put_home "$@"; }

begin_agent() {
    remove "$agent" "$hidden"
    mkdir -m 700 "$agent" "$hidden"
}

put_private() { (cd "$agent" && put "$@"); }

fetch_private() { [ -L "$agent" ] || [ ! -d "$agent" ] || (cd "$agent" && fetch "$@"); }

# Moves the relative path $1 out of the worktree, under the name $2. Does nothing if it is absent.
hide() { if is_plain "$1" && { [ -e "$1" ] || [ -L "$1" ]; }; then mv "./$1" "$hidden/$2"; fi; }

unhide() { if [ -e "$hidden/$2" ] || [ -L "$hidden/$2" ]; then put "$hidden/$2" "$1"; fi; }

remove_input() { if is_plain "$1"; then printf '%s\0' "$1" | remove_listed; fi; }

# Copies the agent's commits into the store and the reply. The run began on $1, and the target was $2.
import_head() {
    if [ -L .git ] || [ ! -d .git ]; then echo "its repository is gone" >&2 && return 1; fi
    # Remove everything that could point git elsewhere, or make it run a program.
    find .git -type l -exec rm -f {} + && rm -rf .git/config .git/commondir .git/objects/info || return
    private_id "$(cat "$HOME/branch")" >"$out/branch" || :
    private_id refs/stash >"$out/stash" || :
    head=$(private_id HEAD) || { echo "its HEAD names no commit" >&2 && return 1; }
    [ "$head" = "$1" ] || import_commit "$head" "$1" "$2"
}

# Copies the agent's commit $1 into the store and the reply, without the history of $2 and $3.
import_commit() {
    printf '%s\n^%s\n^%s\n' "$1" "$2" "$3" |
        GIT_ALTERNATE_OBJECT_DIRECTORIES=$tree/.git/objects git pack-objects --revs --stdout -q >"$out/pack" &&
        git unpack-objects --strict -q <"$out/pack" && [ "$(git cat-file -t "$1")" = commit ]
}

# Replies with the agent's HEAD, and points the index at it. $1 and $2 are as for import_head, and $3 is
# the tree that the agent was given.
collect_head() {
    import_head "$1" "$2" 2>"$in/damage" || { head=$1 && mv "$in/damage" "$out/damage" && rm -f "$out/pack"; }
    echo "$head" >"$out/head"
    [ ! -f .git/MERGE_HEAD ] || : >"$out/merging"
    if [ "$head" = "$1" ]; then reset_index "$3" "$3"; else reset_index "$head" "$3"; fi
}

# Makes the index that of $1, without the frozen paths. A nested repository that $2 lacks would lose its
# commits with the pod, so its files are taken instead.
reset_index() {
    git read-tree --reset "$1"
    # Each submodule that is still there gets the files that $2 has for it.
    # shellcheck disable=SC2016 # for the inner shell
    xargs -0 -r sh -c 'for path; do
        git ls-files --stage -- "$path" | head -n 1 | grep -q ^160000 || continue
        git ls-tree -r -z "$0" -- "$path/" | git update-index -z --index-info || exit
    done' "$2" <"$in/gitlinks"
    git diff-index --cached --no-renames --no-abbrev "$2" | sed -n 's/^:[0-7]* 160000 [^ ]* \([^ ]*\) [A-Z]/0 \1/p' |
        git update-index --index-info
    git update-index -z --force-remove --stdin <"$in/frozen"
    while :; do
        untracked >"$in/new"
        # shellcheck disable=SC2016 # for the inner shell
        opened=$(xargs -0 -r sh -c 'for path; do
            case $path in */) [ ! -e "$path.git" ] || { rm -rf -- "$path.git" && echo opened; } ;; esac
        done' sh <"$in/new")
        [ -n "$opened" ] || break
    done
}

# Commits the tracked files and those in $in/new on top of $1, and replies with that commit. It fails before it reads
# a file that has grown by more than $2 bytes, which is the value of limits.run_size.
snapshot() {
    { git ls-files -z --modified && cat "$in/new"; } | xargs -0 -r stat -c '%s %n' -- 2>/dev/null |
        while read -r size path; do
            [ "$size" -gt "$2" ] 2>/dev/null || continue
            [ $((size - $(git cat-file -s ":0:$path" 2>/dev/null || echo 0))) -gt "$2" ] || continue
            echo "$path has $size bytes, which is more than limits.run_size allows" >&2
            exit 1
        done
    git add --update
    git update-index -z --add --replace --stdin <"$in/new"
    files=$(git write-tree)
    commit=$(git commit-tree -p "$1" -m "The files that an agent left" "$files")
    printf '%s\n^%s\n' "$commit" "$1" | git pack-objects --revs --stdout -q >"$out/pack"
    echo "$commit" >"$out/head"
}

# Replies with the number of seconds since anything in the worktree changed.
seconds_since_change() {
    mkdir -p "$out"
    newest=$(find "$tree" -exec stat -c %Z {} + 2>/dev/null | sort -n | tail -n 1)
    echo $(($(date +%s) - ${newest:-0})) >"$out/seconds"
}

# Replies with a tar archive of the worktree, without the files of more than $1 bytes. An incomplete archive is
# better than none.
pack_files() {
    find . -type f -size "+$1c" >"$out/too_large" || :
    tar -cf "$out/pack" -X "$out/too_large" . || [ -s "$out/pack" ]
}
