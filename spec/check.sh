#!/usr/bin/env bash
# Searches every state of caches.pml, and then has spin reject each mutant of it.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! command -v spin >/dev/null; then
    echo "The model needs spin. On Debian or Ubuntu: apt-get install spin" >&2
    exit 1
fi

# search NAME THREADS SLOTS OPERATORS: leaves the verdict, and any trail, in build/model/NAME.
search() (
    rm -rf "build/model/$1"
    mkdir -p "build/model/$1"
    cp spec/caches.pml "build/model/$1"
    cd "build/model/$1"
    spin "-DMUTANT_$1" "-DTHREADS=$2" "-DSLOTS=$3" "-DOPERATORS=$4" -a caches.pml
    cc -w -DSAFETY -o pan pan.c
    ./pan -n -b -m1000000 >verdict  # -b: a search cut short by this depth is an error
)

# sound THREADS SLOTS OPERATORS
sound() {
    local name=sound_$1_$2_$3
    search "$name" "$@"
    local verdict=build/model/$name/verdict
    if ! grep -q "errors: 0$" "$verdict" || grep -q "Search not completed" "$verdict"; then
        cat "$verdict"
        exit 1
    fi
    echo "threads $1, slots $2, operators $3: holds in $(awk '/states, stored/ {print $1}' "$verdict") states"
}

# mutant NAME SLOTS COMPLAINT
mutant() {
    search "$1" 2 "$2" 1
    local verdict=build/model/$1/verdict
    if ! grep -q "^pan:1: $3" "$verdict"; then
        cat "$verdict"
        echo "$1: NOT REJECTED with \"$3\""
        exit 1
    fi
    echo "$1: rejected"
}

sound 2 2 1
sound 3 1 1
sound 3 2 0

mutant TAKE_WITHOUT_MUTEX 1 "assertion violated"
mutant RECALL_WITHOUT_MUTEX 1 "assertion violated"
mutant TALLY_NOT_MOVED 1 "assertion violated"
mutant CACHE_WHILE_ONE_WAITS 1 "assertion violated"
mutant CACHE_OVERWRITTEN 2 "assertion violated"
mutant RELEASE_WITHOUT_RECALL 1 "assertion violated"
mutant ASK_WITHOUT_RECALL 1 "assertion violated"
mutant STATS_WITHOUT_RECALL 1 "assertion violated"
mutant CLOSE_WITHOUT_RECALL 1 "assertion violated"
mutant EARLY_NOTICE_LOST 1 "invalid end state"
