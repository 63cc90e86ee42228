# shellcheck shell=sh
expect "Hello, world!" greet world
expect "Hello, stranger!" greet
