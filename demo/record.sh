#!/usr/bin/env bash
# Records demo/checkout.db, the capture that `./dev demo` opens where BPF is not allowed.
# Run it as root after `./dev build`. It builds in a neutral folder, since a trace holds paths.
set -euo pipefail
demo=$(cd "$(dirname "$0")" && pwd)
folder=$(mktemp -d /tmp/demo.XXXX)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
cp "$demo/checkout.c" .
cc -O2 -g -pthread -ffile-prefix-map="$folder"=demo -o checkout checkout.c
"$demo/../build/whywait" record -- ./checkout
install -m 644 trace.db "$demo/checkout.db"
