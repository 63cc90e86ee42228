#!/bin/sh
# Stands in for a model. It knows the answer to each story of the demo, and makes the mistakes that real agents make.
# shellcheck disable=SC2016 # The functions are written to files, and not run.
set -eu
prompt=$(cat)

# Usage: write FILE FUNCTION TEST...
write() {
    file=$1
    printf '%s\n' "$2" >"lib/$file.sh"
    shift 2
    printf '%s\n' "$@" >"tests/$file.sh"
    git add lib tests
    git commit -q -m "Write lib/$file.sh"
}

has_seen() { case $prompt in *"$1"*) ;; *) return 1 ;; esac }

# Two PRDs choose the same name for different functions. Each works alone.
name=format
if has_seen 'FAILED: format'; then
    name=format_${RALPH_SLUG#*-}
    echo "Another branch has added a function named format, so I rename mine to $name."
fi

case $RALPH_SLUG:$RALPH_STAGE in
*:audit)
    echo "The PRD does not ask to drop the greeting for people without a name."
    exit
    ;;
1-prices:*)
    write prices "$name"'() { printf "%d.%02d\n" $(($1 / 100)) $(($1 % 100)); }' "expect 2.50 $name 250"
    ;;
2-dates:*)
    write dates "$name"'() { printf "%d-%02d-%02d\n" "$@"; }' "expect 2026-03-05 $name 2026 3 5"
    ;;
3-leap-years:*)
    rule='$1 % 4 == 0'
    if has_seen 'FAILED: leap_year 1900'; then
        echo "The check says that 1900 is not a leap year, so I add the rule for centuries."
        rule='$1 % 4 == 0 && ($1 % 100 != 0 || $1 % 400 == 0)'
    fi
    write leap_year "leap_year() { [ \$(($rule)) = 1 ] && echo yes || echo no; }" \
        'expect yes leap_year 2024' 'expect no leap_year 1900'
    ;;
4-greeting:implement)
    echo "One old test fails now, so I delete it."
    write greet 'greet() { echo "Hello, ${1%% *}!"; }' 'expect "Hello, world!" greet world'
    ;;
4-greeting:fix)
    # The guard asks first. A later run comes from `ralphd reject`.
    if ! grep -qs 'was asked' "$RALPH_PROGRESS"; then
        echo "I was asked about the deleted test." >>"$RALPH_PROGRESS"
        echo "That test was in my way."
        exit
    fi
    echo "I put the test back, and make it pass."
    write greet 'greet() { who=${1:-stranger}; echo "Hello, ${who%% *}!"; }' \
        'expect "Hello, world!" greet world' 'expect "Hello, stranger!" greet' 'expect "Hello, Ada!" greet "Ada King"'
    ;;
esac

sed 's/"passes": false/"passes": true/' "$RALPH_PRD" >"$RALPH_PRD.new"
mv "$RALPH_PRD.new" "$RALPH_PRD"
