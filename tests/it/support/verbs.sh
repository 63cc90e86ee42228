# shellcheck shell=sh
# What scripted agents, setup and checks can say. $SHARED is a folder that the test sees too.

# Numbers this run of the PRD's agent as $CALL, and saves the prompt as $PROMPT.
begin_call() {
    CALL=1
    while [ -e "$SHARED/prompts/$RALPH_SLUG.$CALL" ]; do CALL=$((CALL + 1)); done
    PROMPT="$SHARED/prompts/$RALPH_SLUG.$CALL"
    cat >"$PROMPT"
    record calls "$RALPH_SLUG|$RALPH_STAGE|${RALPH_STORY:-}|$RALPH_SLOT"
}

# True when this run is for the named PRD, story or stage.
is() { [ "$1" = "$RALPH_SLUG" ] || [ "$1" = "${RALPH_STORY:-}" ] || [ "$1" = "$RALPH_STAGE" ]; }

edit_prd() { edited=$(jq "$@" "$RALPH_PRD") && printf '%s\n' "$edited" >"$RALPH_PRD"; }
# shellcheck disable=SC2016 # $id is jq's
mark_story() { edit_prd --arg id "$1" '(.userStories[] | select((.id | tostring) == $id)).passes = true'; }
mark() { mark_story "$RALPH_STORY"; }
mark_all() { edit_prd '.userStories[].passes = true'; }
note() { printf '%s\n' "$*" >>"$RALPH_PROGRESS"; }
# account <summary> [caveat]...
# shellcheck disable=SC2016 # the variables are jq's
account() { jq -n --arg summary "$1" '{$summary, caveats: $ARGS.positional[1:]}' --args "$@" >"$RALPH_REPORT"; }

# Appends, so that a story done twice shows in its file.
work() { echo "$RALPH_SLUG ${RALPH_STORY:-}" >>"$RALPH_SLUG-${RALPH_STORY:-$RALPH_STAGE}.txt"; }
commit() { git add -A && git commit -q --allow-empty -m "$RALPH_SLUG: ${RALPH_STORY:-$RALPH_STAGE}"; }
finish_story() { work && commit && mark && note "finished $RALPH_STORY"; }

record() { printf '%s\n' "$2" >>"$SHARED/$1"; }
raise() { : >>"$SHARED/$1"; }
raised() { [ -e "$SHARED/$1" ]; }
# True for the first caller with this name only.
first() { mkdir "$SHARED/$1" 2>/dev/null; }
await() { until raised "$1" || [ ! -d "$SHARED" ]; do sleep 0.1; done; }
hang() { sleep 600; }
# Starts a shell command in a session of its own, with $SHARED as $0. macOS has no setsid program.
detach() { perl -MPOSIX -e 'setsid; exec @ARGV' sh -c "$1" "$SHARED" & }
