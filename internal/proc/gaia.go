package proc

import (
	"path/filepath"
	"slices"
	"strings"

	"gaiad/internal/home"
)

// DaemonModule is how GAIA's tools know a daemon from an unrelated process: its command line ends in -m and this.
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
	serves := args[1] == "serve" || slices.Equal(args[1:min(3, len(args))], []string{"daemon", "serve"})
	return serves && (stem(args[0]) == "gaiad" || stem(args[0]) == "gaia" || p.RunsThisProgram())
}

// GAIACommands lists the processes, of any home, that run GAIA's command with the words given, as in `gaia init`.
// It reads the whole process table.
func GAIACommands(words ...string) (found []Process) {
	table, _ := Scan()
	for _, entry := range table {
		if args, _ := entry.Args(); isGAIACommand(args, words) {
			found = append(found, entry.Process)
		}
	}
	return found
}

func isGAIACommand(args, words []string) bool {
	verb := slices.Index(args, words[0])
	if verb < 1 || !slices.Equal(args[verb:min(verb+len(words), len(args))], words) {
		return false
	}
	isGAIA := func(arg string) bool {
		return slices.Contains([]string{"gaia", "gaia-cli", "gaia.cli", "gaia-script.py"}, stem(arg))
	}
	return isGAIA(args[0]) || (strings.HasPrefix(stem(args[0]), "python") && slices.ContainsFunc(args[1:verb], isGAIA))
}

// Home is the GAIA home that a process's environment names.
func (p Process) Home() (home.Paths, error) {
	getenv, err := p.Getenv()
	if err != nil {
		return home.Paths{}, err
	}
	return home.ResolveFrom(getenv)
}

// IsLemonade recognises an embedded Lemonade, of any home, by where it was started from: dist/<version>/lemond.
func (p Process) IsLemonade() bool {
	args, err := p.Args()
	return err == nil && len(args) > 0 && stem(args[0]) == "lemond" && filepath.Base(filepath.Dir(filepath.Dir(args[0]))) == "dist"
}

func stem(program string) string {
	return strings.TrimSuffix(strings.ToLower(filepath.Base(program)), ".exe")
}
