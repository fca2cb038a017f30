package hub

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"gaiad/internal/download"
	"gaiad/internal/plain"
	"gaiad/internal/version"
	"gaiad/sidecars/internal/installed"
)

const maxFilename = 200

// release is one version of an agent for this machine, as a manifest or a lock file describes it.
type release struct {
	version, language, kind string
	filename, sha256        string
	executable              string // its name once installed; for binaries only
	size                    int64  // 0 if unknown
	disk                    int64  // the free space that it needs
	source, description     download.Source
	warnings                []string
}

// validate holds a publisher's names to the agent's folder.
func (r release) validate() error {
	taken := slices.Concat(userFiles, []string{installed.SentinelName, descriptionName})
	switch {
	case !version.Valid(r.version):
		return fmt.Errorf("its publisher calls it version %.40q, which is not a version such as 1.2.0", r.version)
	case !isPlainName(r.filename):
		return fmt.Errorf("its publisher's file name %.80q is not a plain file name, so it is refused", r.filename)
	case r.kind == installed.KindBinary && (!isPlainName(r.executable) || slices.Contains(taken, strings.ToLower(r.executable))):
		return fmt.Errorf("its publisher's name %.80q cannot be given to an executable, so it is refused", r.executable)
	case !download.ValidDigest(r.sha256):
		return fmt.Errorf("its publisher gives no valid SHA-256 for %s, so it cannot be verified", r.filename)
	case r.size < 0 || r.size > download.MaxSize:
		return fmt.Errorf("%s is listed with %d bytes, and the limit is %s", r.filename, r.size, plain.Bytes(download.MaxSize))
	}
	return nil
}

// isPlainName also refuses a dot or a space at the end, which Windows would drop.
func isPlainName(name string) bool {
	return installed.IsBareName(name) && len(name) <= maxFilename && !strings.Contains(name, "..") &&
		name == plain.Line(name) && name == strings.TrimRight(name, ". ")
}

// platforms are the keys that GAIA's file names and lock files use.
var platforms = []string{"darwin-arm64", "darwin-x64", "linux-arm64", "linux-x64", "win32-arm64", "win32-x64"}

func thisPlatform() string {
	return strings.NewReplacer("windows", "win32", "amd64", "x64").Replace(runtime.GOOS + "-" + runtime.GOARCH)
}

var errNoBuild = errors.New("no build")

func noBuild(number, platform string, others []string) error {
	return fmt.Errorf("version %.40s has %w for this platform, %s; it has builds for %s",
		number, errNoBuild, platform, plain.Cut(cmp.Or(strings.Join(others, ", "), "no platform"), 300))
}
