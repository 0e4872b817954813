#!/usr/bin/env bash
# Fails if a folder includes a header from a later layer, or a user of the public API includes one from src/.
# The Python binding may include the one header that is written for it.
# Usage: check-layers.sh [root of the tree]
set -euo pipefail
cd "${1:-$(dirname "$0")/..}"

layers=(shared core alloc coords kernels ops io net fields)
public_only=(include examples bench python)

failed=0
complain() {
    echo "$1" >&2
    failed=1
}

# check_folder FOLDER ALLOWED...: the only folders of src/ that FOLDER may include from are the ALLOWED ones.
check_folder() {
    local folder=$1 file line header base target
    shift
    [[ -d $folder ]] || return 0
    while IFS=: read -r file line header; do
        header=${header#*[\"<]}
        for base in "${file%/*}" src .; do
            [[ -f $base/$header ]] || continue
            target=$(realpath --relative-to=. "$base/$header")
            [[ $folder == python && $target == src/ops/binding_support.h ]] && break
            if [[ $target =~ ^src/([^/]+) && " $* " != *" ${BASH_REMATCH[1]} "* ]]; then
                complain "$file:$line: $folder/ may not include $target"
            fi
            break
        done
    done < <(grep -rnoE --include='*.'{c,h,cu,cuh,cpp} '^\s*#\s*include\s*["<][^">]+' "$folder")
}

for i in "${!layers[@]}"; do check_folder "src/${layers[i]}" "${layers[@]:0:i+1}"; done
for folder in "${public_only[@]}"; do check_folder "$folder"; done
check_folder cli shared # which needs only the public API, and is compiled into the tool too
for entry in src/*; do
    [[ " ${layers[*]} " == *" ${entry#src/} "* ]] || complain "$entry is in no layer; see ${0##*/}"
done
exit "$failed"
