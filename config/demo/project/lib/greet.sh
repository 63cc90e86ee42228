# shellcheck shell=sh
greet() { echo "Hello, ${1:-stranger}!"; }
