package proc

import (
	"os"
	"runtime"

	"gaiad/internal/fault"
)

// runningProgram is this program on Linux, whatever has become of its file.
const runningProgram = "/proc/self/exe"

// OwnProgram is a path that runs this program again. On Linux that holds even after its file
// has been removed or replaced, so ask at each use.
func OwnProgram() (string, error) {
	path, err := os.Executable()
	var file os.FileInfo
	if err == nil {
		file, err = os.Stat(path)
	}
	if runtime.GOOS == "linux" {
		running, unknown := os.Stat(runningProgram)
		if unknown == nil && (err != nil || !os.SameFile(file, running)) {
			return runningProgram, nil //nolint:nilerr // the file is not needed
		}
	}
	if err != nil {
		return "", fault.Errorf("cannot find the gaiad program: %w", err).Fix("install it again, then run `gaiad restart`")
	}
	return path, nil
}

// RunsThisProgram tells gaiad under any name from other programs.
func (p Process) RunsThisProgram() bool {
	theirs, _ := p.Exe()
	ours, _ := os.Executable()
	theirFile, theirErr := os.Stat(theirs)
	ourFile, ourErr := os.Stat(ours)
	return theirErr == nil && ourErr == nil && os.SameFile(theirFile, ourFile)
}
