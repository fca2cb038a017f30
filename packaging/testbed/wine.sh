#!/usr/bin/env bash
# Runs the tests as Windows programs under Wine, with no network but loopback.
# The arguments go to `go test`. Unless one of them names a package, as ./... does, all are tested.
#
#   packaging/testbed/wine.sh -v -run Shim ./integration/lifecycle
#
# GAIAD_TEST_WINDOWS_PYTHON may name a folder that holds python.exe; without one, the tests that need Python skip.
set -euo pipefail
cd "$(dirname "$0")/../.."

fail() {
	echo "wine.sh: $*" >&2
	exit 1
}

PATH=$PATH:/usr/lib/wine:/usr/sbin # Debian keeps wine64 and ip off a user's PATH
for tool in go wine64 wineserver x86_64-w64-mingw32-gcc ip unshare flock; do
	command -v "$tool" >/dev/null ||
		fail "$tool is missing; on Debian, install Go and run: apt-get install wine64 wine gcc-mingw-w64-x86-64-win32 iproute2"
done

export LC_ALL=C.UTF-8 # Wine takes the encoding of file names from the locale
export WINEDEBUG=${WINEDEBUG:--all} WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe='
cache=${XDG_CACHE_HOME:-$HOME/.cache}/gaiad/wine
template=$cache/$(wine64 --version | cut -d' ' -f1)
programs=$PWD/bin/windows-test

# in_wine PREFIX COMMAND... runs a command beside a Wine server of its own, and ends all that it leaves.
# The server and Wine's services start first, or they would hold the first test's output open.
# Closed sockets skip TIME_WAIT: with a hundred of them, Wine takes seconds to list the TCP table, and all its readers wait.
in_wine() {
	local isolate=(unshare --net)
	[ "$(id -u)" = 0 ] || isolate+=(--map-root-user)
	# shellcheck disable=SC2016 # the inner shell expands these
	WINEPREFIX=$1 "${isolate[@]}" bash -c '
		ip link set lo up && echo 0 >/proc/sys/net/ipv4/tcp_max_tw_buckets || exit
		trap "wineserver -k; wineserver -w" EXIT
		{ wineserver -p && wine64 wineboot -i; } </dev/null >"$WINEPREFIX/boot.log" 2>&1 ||
			{ cat "$WINEPREFIX/boot.log" >&2; exit 1; }
		"$@"' - "${@:2}"
}

# make_template builds the Windows installation that every run starts from.
make_template() {
	echo "wine.sh: preparing $template" >&2
	rm -rf "$template"
	mkdir "$template"
	in_wine "$template" wine64 winecfg -v win10
	# Go's runtime needs ProcessPrng, which Wine 8 lacks.
	local library=$template/drive_c/windows/system32/bcryptprimitives.dll
	[ -e "$library" ] || x86_64-w64-mingw32-gcc -shared -o "$library" -xc - -ladvapi32 <<-'C'
		#include <windows.h>
		BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
		__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE p, SIZE_T n) { return SystemFunction036(p, n); }
	C
	find "$template/drive_c/users" -type l -delete # these lead into the real home
	touch "$template/ready"
}

# make_overlay has os.RemoveAll fall back to Go's older way of deleting when Wine answers "not implemented".
make_overlay() {
	local source patched=$programs/at_windows.txt
	source=$(go env GOROOT)/src/internal/syscall/windows/at_windows.go
	sed 's/STATUS_NOT_SUPPORTED:/STATUS_NOT_SUPPORTED, NTStatus(0xC0000002):/' "$source" >"$patched"
	! cmp -s "$source" "$patched" || fail "$source has changed; adapt make_overlay to this Go"
	printf '{"Replace": {"%s": "%s"}}\n' "$source" "$patched" >"$programs/overlay.json"
}

windows_path() { echo "Z:${1//\//\\}"; }

mkdir -p "$cache" "$programs/release"
{
	flock 9
	[ -e "$template/ready" ] || make_template 9>&-
} 9>"$cache/lock"

# Each run gets a fresh registry and drive. Wine's own programs are linked rather than copied.
prefix=$(mktemp -d "$cache/run.XXXXXX")
trap 'rm -rf "$prefix"' EXIT
cp -al "$template/." "$prefix"
cp --remove-destination "$template"/{*.reg,boot.log} "$prefix"

packages=(./...)
for argument; do
	case $argument in ./* | gaiad/*) packages=() ;; esac
done

export GOOS=windows GOARCH=amd64 CGO_ENABLED=0
make_overlay
flags=(-tags nomsgpack,sdk,long -overlay "$programs/overlay.json")
go list "${flags[@]}" -deps -test ./... >/dev/null # fetches the modules while there is a network
mapfile -t standins < <(go list "${flags[@]}" -f '{{if eq .Name "main"}}{{.ImportPath}}{{end}}' ./integration/standin/...)
go build "${flags[@]}" -ldflags '-s -w' -o "$programs/" ./cmd/gaiad "${standins[@]}"
ln -f "$programs/gaiad.exe" "$programs/release/gaiad.exe"

GAIAD_TEST_PROGRAMS=$(windows_path "$programs")
export GAIAD_TEST_PROGRAMS
unset GAIAD_TEST_NEED_TOOLS # Linux tools are of no use to a Windows test
if [ -n "${GAIAD_TEST_WINDOWS_PYTHON:-}" ]; then
	[ -e "$GAIAD_TEST_WINDOWS_PYTHON/python.exe" ] || fail "GAIAD_TEST_WINDOWS_PYTHON holds no python.exe"
	WINEPATH=$(windows_path "$(realpath "$GAIAD_TEST_WINDOWS_PYTHON")")
	export WINEPATH
fi
in_wine "$prefix" go test "${flags[@]}" -exec wine64 -vet=off -count=1 -timeout 30m "${packages[@]}" "$@"
