#!/usr/bin/env bash
# Runs clang-tidy on every C file that a build folder compiles.
# Usage: check-tidy.sh BUILD_FOLDER [JOBS]
set -euo pipefail
build=${1:?usage: $0 BUILD_FOLDER [JOBS]}

mapfile -t files < <(sed -nE 's/^ *"file": "(.*\.c)",?$/\1/p' "$build/compile_commands.json" | sort -u)
if ((${#files[@]} == 0)); then
    echo "$build/compile_commands.json lists no C file" >&2
    exit 1
fi

# One command a process: the analyzer misreads va_start in every one after its first, and some files are compiled twice.
commands=$(mktemp -d)
trap 'rm -rf "$commands"' EXIT
python3 -c 'import json, sys; json.dump(list({c["file"]: c for c in json.load(sys.stdin)}.values()), sys.stdout)' \
    <"$build/compile_commands.json" >"$commands/compile_commands.json"
printf '%s\0' "${files[@]}" | xargs -0 -n 1 -P "${2:-1}" clang-tidy -p "$commands" --quiet 2>&1 |
    sed -E '/^[0-9]+ warnings? generated\.$/d'
