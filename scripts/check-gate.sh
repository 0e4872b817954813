#!/usr/bin/env bash
# Fails if library code queues GPU work, or waits for it, anywhere but in the launch gate (src/core/gate/).
# Usage: check-gate.sh [root of the tree]
set -euo pipefail
cd "${1:-$(dirname "$0")/..}"

# shellcheck disable=SC2016 # The dollars are Perl's.
scan='
    my $bypass = qr{
        <<<
      | \b cu(?:da)? (?:Launch|GraphLaunch|Memset|Memcpy) \w*
      | \b cu(?:da)? (?:Stream|Device|Event|Ctx) Synchronize \b
      | \b cub \s* :: \s* (?:Device|Dispatch) \w*
      | \b thrust \s* :: \s* (?! \w*iterator\b | (?:make_)?tuple\b | get\b ) \w+
      | \b namespace \s+ (?:\w+ \s* = \s*)? (?:cub|thrust) \b
      | \b cublas [A-Z] \w* (?= \s* \( )
    }x;
    # Comments and literals may name anything. Their line breaks stay, for the line numbers.
    s{/\*.*?\*/ | //[^\n]* | "(?:\\.|[^"\\\n])*" | \x27(?:\\.|[^\x27\\\n])\x27}{$& =~ tr/\n//cdr}gsex;
    while (/$bypass/g) {
        printf "%s:%d: %s bypasses the launch gate\n", $ARGV, 1 + ($` =~ tr/\n//), $&;
        $failed = 1;
    }
    END { $? ||= $failed // 0 }'

find src include -regextype posix-extended -regex '.*\.(c|h|cu|cuh)' ! -path 'src/core/gate/*' \
    -exec perl -0777 -ne "$scan" {} + >&2
