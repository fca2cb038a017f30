//go:build unix

package doctor

import (
	"io/fs"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"gaiad/internal/remedy"
)

func usable(path string, info fs.FileInfo) bool {
	mode := uint32(unix.R_OK | unix.W_OK)
	if info.IsDir() {
		mode |= unix.X_OK
	}
	return unix.Access(path, mode) == nil
}

// openToAll allows a folder such as /tmp, in which nobody can replace another's file.
func openToAll(info fs.FileInfo) bool { return info.Mode()&(0o002|fs.ModeSticky) == 0o002 }

// regainCommand undoes a run under sudo, or else a chmod.
func regainCommand(path string, info fs.FileInfo) string {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && int(stat.Uid) != os.Getuid() {
		return "sudo chown -R " + strconv.Itoa(os.Getuid()) + " " + remedy.Quote(path)
	}
	return "chmod u+rwX " + remedy.Quote(path)
}

func hideCommand(path string) string { return "chmod go-rwx " + remedy.Quote(path) }

func usageCommand(folder string) string { return "du -xh -d 2 " + remedy.Quote(folder) }

// exportCommand sets a variable in both cases, since programs differ in which they prefer.
func exportCommand(upper, lower, value string) string {
	return "export " + upper + "=" + remedy.Quote(value) + " " + lower + "=" + remedy.Quote(value)
}

func unsetCommand(name string) string { return "unset " + name }
