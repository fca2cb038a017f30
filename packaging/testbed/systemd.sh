#!/usr/bin/env bash
# Boots Debian with real systemd in QEMU, and runs systemd-guest.sh there against a fresh build.
# The first run builds the guest's image, which needs root. Later runs take it from the cache.
set -euo pipefail
cd "$(dirname "$0")/../.."
PATH=$PATH:/usr/sbin:/sbin

suite=bookworm
packages=systemd,systemd-sysv,udev,dbus,dbus-user-session,libpam-systemd,polkitd,linux-image-cloud-amd64
image=${XDG_CACHE_HOME:-$HOME/.cache}/gaiad/systemd-$suite-1

die() { echo "systemd.sh: $*" >&2; exit 1; }
need() { command -v "$1" >/dev/null || die "$1 is missing; install it with: apt-get install $2"; }

# The mirror is GAIAD_DEBIAN_MIRROR, else the one that apt uses, else debootstrap's own.
mirror() {
	# shellcheck disable=SC2016 # apt expands this itself
	echo "${GAIAD_DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' "Release: $suite" 2>/dev/null | head -1)}"
}

build_image() {
	need debootstrap debootstrap
	[ "$(id -u)" = 0 ] || die "building the guest's image needs root; run this once with sudo -E"
	echo "Building the guest's image in $image"
	local root=$work/root from
	from=$(mirror)
	unshare -m debootstrap --arch=amd64 --variant=minbase --include=$packages $suite "$root" ${from:+"$from"} >"$work/debootstrap.log" 2>&1 ||
		die "debootstrap failed: $(tail -5 "$work/debootstrap.log")"
	chroot "$root" useradd -m -u 1000 -s /bin/bash dev
	echo '/dev/vdb /mnt ext4 ro 0 0' >"$root/etc/fstab"
	cat >"$root/etc/systemd/system/testbed.service" <<-UNIT
		[Unit]
		After=systemd-logind.service systemd-user-sessions.service
		[Service]
		ExecStart=/mnt/run
		StandardOutput=tty
		TTYPath=/dev/ttyS1
	UNIT
	ln -s ../testbed.service "$root/etc/systemd/system/multi-user.target.wants/"
	mkdir -p "$image"
	cp "$root"/boot/vmlinuz-* "$image/kernel"
	cp "$root"/boot/initrd.img-* "$image/initrd"
	mkfs.ext4 -q -F -d "$root" "$image/root.partial" 1G >/dev/null
	mv "$image/root.partial" "$image/root.img"
}

build_payload() {
	mkdir "$work/payload"
	CGO_ENABLED=0 GOOS=linux GOARCH=amd64 go build -tags nomsgpack -ldflags '-s -w' -o "$work/payload/" ./cmd/gaiad ./integration/standin/lemond
	install -m 755 packaging/testbed/systemd-guest.sh "$work/payload/run"
	chmod -R a+rX "$work/payload"
	mkfs.ext4 -q -d "$work/payload" "$work/payload.img" 128M >/dev/null
}

# Plain emulation works everywhere, while a nested /dev/kvm can be there and yet hang.
boot() {
	echo "Booting"
	timeout --foreground 1800 qemu-system-x86_64 -accel tcg -m 1024 -smp 2 -nic none -display none -monitor none -snapshot \
		-kernel "$image/kernel" -initrd "$image/initrd" -append 'root=/dev/vda rw console=ttyS0 quiet panic=-1' \
		-drive "file=$image/root.img,format=raw,if=virtio" -drive "file=$work/payload.img,format=raw,if=virtio" \
		-serial "file:$work/console.log" -serial stdio </dev/null | tee "$work/result.log"
}

need qemu-system-x86_64 qemu-system-x86
need mkfs.ext4 e2fsprogs
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
[ -f "$image/root.img" ] || build_image
build_payload
boot || true # the guest's last line is the verdict
grep -q '^PASS' "$work/result.log" || die "the test failed. The guest's console ended with:
$(tail -15 "$work/console.log")"
