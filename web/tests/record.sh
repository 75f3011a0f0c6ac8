#!/bin/sh
# Records the captures of the browser tests: record.sh BUILD FOLDER [NAME]
# Each gives FOLDER/NAME.db, and the workload's output in FOLDER/NAME.txt. Without NAME, all of them.
set -eu
build=$1 folder=$2 only=${3:-}

# capture NAME ARGUMENTS-OF-RECORD...
capture() {
    name=$1
    shift
    [ "${only:-$name}" = "$name" ] || return 0
    "$build/whywait" record -o "$folder/$name.db" "$@" >"$folder/$name.txt"
    chmod a+r "$folder/$name.db"
}

# Delays ten times the usual keep the calls in order on a busy machine.
capture demo -- "$build/demo/checkout" 10
capture server -- "$build/tests/workloads/busy_server" 4 300 400
capture crowd -- "$build/tests/workloads/crowd"
# It makes a file where it runs, and ends by killing itself.
scratch=$(mktemp -d)
capture deadlock -- env -C "$scratch" "$(realpath -m "$build/tests/workloads/locks/hung")" die || true
rm -r "$scratch"
