package proc

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// DaemonModule is how GAIA's tools know a daemon from a stranger: its command line ends in -m and this.
const DaemonModule = "gaia.daemon"

// IsDaemon recognises gaiad and GAIA's Python daemon, of any home, by their command lines.
func (p Process) IsDaemon() bool {
	args, err := p.Args()
	if err != nil || len(args) < 2 {
		return false
	}
	if slices.Equal(args[len(args)-2:], []string{"-m", DaemonModule}) {
		return true
	}
	return strings.HasPrefix(stem(args[0]), "gaia") && slices.Contains(args[1:min(3, len(args))], "serve")
}

// IsScheduleDaemon recognises `gaia schedule daemon`, of any home, by its command line.
func (p Process) IsScheduleDaemon() bool {
	args, _ := p.Args()
	verb := slices.Index(args, "schedule")
	if verb < 1 || verb == len(args)-1 || args[verb+1] != "daemon" {
		return false
	}
	isGAIA := func(arg string) bool {
		return slices.Contains([]string{"gaia", "gaia-cli", "gaia.cli", "gaia-script.py"}, stem(arg))
	}
	return isGAIA(args[0]) || (strings.HasPrefix(stem(args[0]), "python") && slices.ContainsFunc(args[1:verb], isGAIA))
}

// IsLemonade recognises an embedded Lemonade, of any home, by where it was started from: dist/<version>/lemond.
func (p Process) IsLemonade() bool {
	args, err := p.Args()
	return err == nil && len(args) > 0 && stem(args[0]) == "lemond" && filepath.Base(filepath.Dir(filepath.Dir(args[0]))) == "dist"
}

func stem(program string) string {
	return strings.TrimSuffix(strings.ToLower(filepath.Base(program)), ".exe")
}

// OwnProgram is a path that runs this program again, even on Linux after its file was removed.
func OwnProgram() (string, error) {
	path, err := os.Executable()
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil && runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	if err != nil {
		return "", fmt.Errorf("cannot find the gaiad program: %w", err)
	}
	return path, nil
}
