# shellcheck shell=bash
# Messages, parallel jobs, polling, and the stamps that tell whether a cached result is current.

say() { echo "lab: $*" >&2; }

die() {
	say "$@"
	exit 1
}

# timed WHAT COMMAND...
timed() {
	local start=$SECONDS
	"${@:2}"
	say "$1 took $((SECONDS - start)) s"
}

JOBS=()

spawn() {
	(
		JOBS=()
		"$@"
	) &
	JOBS+=($!)
}

# Waits for every spawned job, also after one has failed, so that none outlives the command.
join() {
	local job status=0
	for job in "${JOBS[@]}"; do wait "$job" || status=$?; done
	JOBS=()
	return "$status"
}

# poll SECONDS WHAT COMMAND... repeats a command until it succeeds.
poll() {
	local deadline=$((SECONDS + $1)) output
	until output=$("${@:3}" 2>&1); do
		((SECONDS < deadline)) || die "waited $1 s for $2; last seen: $output"
		sleep 0.25
	done
}

digest() { sha256sum | cut -d' ' -f1; }

stamp_of() { cat "$1/.stamp" 2>/dev/null || true; }
