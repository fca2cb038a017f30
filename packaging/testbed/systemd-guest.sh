#!/bin/bash
# Runs as root at each boot of the guest that systemd.sh makes, with gaiad and the stand-in lemond in /mnt.
# Every command of the user "dev" is a login of its own. The last line printed is PASS or FAIL.
set -u

# Every character that a unit file treats specially is in both paths.
folder='/home/dev/Zoë'\''s "50%h" $HOME \n {{x}}'
program=$folder/gaiad
gaia_home='/home/dev/gaia ë %h $ '\''"'
host=$gaia_home/host
secret=hf_not-for-the-unit

as_dev() { runuser -l dev -c "$(printf '%q ' "$@")"; }
gaiad() { as_dev env GAIA_HOME="$gaia_home" GAIA_CTX_SIZE=8192 GAIA_NOTE="$folder" HF_TOKEN=$secret "$program" "$@"; }
number() { sed -n "s/.*\"$1\": *\([0-9]*\).*/\1/p" "$2" 2>/dev/null | head -1; }
daemon() { number pid "$host/instance.json"; }
lemonade() { number pid "$gaia_home/lemonade/state.json"; }
loads() { grep -c '"What":"loaded"' "$gaia_home/lemonade/cache/standin-log.jsonl"; }
alive() { [ -n "$1" ] && [ -d "/proc/$1" ]; }
not() { ! "$@"; }
has() { grep -qF -- "$1" <<<"$2"; }
in_service() { grep -qs '/gaiad[-0-9a-f]*\.service$' "/proc/$(daemon)/cgroup"; }
replaced() { [ "$(daemon)" != "$1" ] && in_service; }
daemon_has() { grep -qzxF -- "$1" "/proc/$(daemon)/environ"; }
still_warm() { [ "$(lemonade)" = "$server" ] && alive "$server" && has Hello "$(gaiad ask --model tiny-a hi)" && [ "$(loads)" = 1 ]; }
logged_out() { [ "$(systemctl is-active user@1000)" = inactive ]; }
no_daemon() { ! grep -qszx gaia.daemon /proc/[0-9]*/cmdline; }
stays_stopped() { sleep 5 && no_daemon; } # five times the restart delay

eventually() {
	local deadline=$((SECONDS + 90))
	until "$@"; do
		[ $SECONDS -lt $deadline ] || return 1
		sleep 0.1
	done
}

finish() {
	echo "$1"
	touch /tmp/logout # an open login would delay the end by 90 s
	systemctl poweroff -f
	exit
}

check() {
	if "${@:2}" >/tmp/output 2>&1; then
		echo "ok    $1"
		return
	fi
	cat /tmp/output /home/dev/.config/systemd/user/*.service
	tail -20 "$host/daemon.log"
	journalctl --no-pager -n 20 _UID=1000
	finish "FAIL  $1"
}

log_in() {
	rm -f /tmp/logout
	as_dev sh -c 'until [ -e /tmp/logout ]; do sleep 1; done' &
	eventually systemctl -q is-active user@1000
}
log_out() { touch /tmp/logout && wait && eventually logged_out; }

first_boot() {
	mkdir -p "$folder" "$gaia_home/lemonade/dist/2026.44.1"
	cp /mnt/gaiad "$program"
	cp /mnt/lemond "$gaia_home/lemonade/dist/2026.44.1/"
	chown -R dev: /home/dev
	check "without a session, install says what to do instead" \
		has 'gaiad start' "$(runuser -u dev -- env HOME=/home/dev /mnt/gaiad service install 2>&1)"
	log_in

	check "the everyday home installs" as_dev /mnt/gaiad service install
	everyday=$(number pid /home/dev/.gaia/host/instance.json)
	check "as gaiad.service" grep -q '/gaiad.service$' "/proc/$everyday/cgroup"

	check "a plain daemon answers" has Hello "$(gaiad ask --model tiny-a hi)"
	old=$(daemon) server=$(lemonade)
	check "install" gaiad service install
	check "hands the daemon over to the service" replaced "$old"
	check "with the model still loaded" still_warm
	check "settings arrive unchanged" daemon_has "GAIA_NOTE=$folder"
	check "secrets stay out" not grep -rq $secret /home/dev/.config "$host" "/proc/$(daemon)/environ"
	check "GAIA's tools would know the command line" has "$program serve -m gaia.daemon " "$(tr '\0' ' ' <"/proc/$(daemon)/cmdline")"
	old=$(daemon)
	check "a second install" gaiad service install
	check "keeps the daemon" [ "$(daemon)" = "$old" ]

	check "the other home's service was left alone" alive "$everyday"
	check "and uninstalls" as_dev /mnt/gaiad service uninstall
	check "ending its own daemon" not alive "$everyday"
	check "and no other" alive "$old"

	check "stop" gaiad stop
	check "ends Lemonade" not alive "$server"
	check "and sticks" stays_stopped
	: >"$gaia_home/lemonade/cache/standin-log.jsonl"
	check "a question starts the daemon" has Hello "$(gaiad ask --model tiny-a hi)"
	check "through systemd" in_service

	old=$(daemon) server=$(lemonade) began=$SECONDS
	kill -KILL "$old"
	check "it returns after a crash" eventually replaced "$old"
	echo "      in about $((SECONDS - began)) s"
	check "with the model still loaded" still_warm
	old=$(daemon)
	check "restart" gaiad restart
	check "goes through systemd" replaced "$old"
	check "with the model still loaded" still_warm

	kill -STOP "$(daemon)"
	check "a stop that has to kill" gaiad stop
	check "sticks too" stays_stopped

	check "log out" log_out
	log_in
	check "it starts at the next login" eventually in_service
	check "status agrees" gaiad service status
	check "install --linger" gaiad service install --linger
	touch /var/rebooted
	systemctl reboot
}

second_boot() {
	check "with lingering, it starts at boot" eventually in_service
	check "with nobody logged in" [ -z "$(loginctl list-sessions --no-legend)" ]
	check "status says so" has 'at boot' "$(gaiad service status)"
	check "uninstall" gaiad uninstall --purge --yes
	check "stops the daemon" stays_stopped
	check "leaves no unit" [ -z "$(find /home/dev/.config -name 'gaiad*')$(as_dev systemctl --user list-units --all --no-legend 'gaiad*')" ]
	check "and none of gaiad's state" [ -z "$(find "$host" -name 'gaiad*' -o -name daemon.lock)" ]
	check "but Lemonade's files" [ -x "$gaia_home/lemonade/dist/2026.44.1/lemond" ]
	check "and can be repeated" gaiad uninstall
	finish PASS
}

if [ -e /var/rebooted ]; then second_boot; else first_boot; fi
