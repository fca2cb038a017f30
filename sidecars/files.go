package sidecars

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/logfile"
	"gaiad/internal/safefile"
)

const (
	secretFileName = "launch-secret"
	logsKept       = 5
)

// writeSecretFile puts the token where only this user can read it, and checks that this held.
func writeSecretFile(id, token string) (path string, err error) {
	dir, err := filepath.Abs(filepath.Join(os.TempDir(), "gaia-"+id+"-secret-"+rand.Text()))
	if err == nil {
		err = safefile.Mkdir(dir)
	}
	if err != nil {
		return "", secretFileError(err)
	}
	path = filepath.Join(dir, secretFileName)
	if err := writePrivately(path, token); err != nil {
		removeSecretFile(path)
		return "", secretFileError(err)
	}
	return path, nil
}

func writePrivately(path, token string) error {
	file, err := safefile.Create(path)
	if err != nil {
		return err
	}
	if private, checkErr := safefile.IsPrivate(path); private {
		_, err = file.WriteString(token)
	} else {
		err = errors.Join(fmt.Errorf("other users could read %s", path), checkErr)
	}
	return errors.Join(err, file.Close())
}

func secretFileError(err error) error {
	return fault.Errorf("cannot write its token file: %w", err).
		Fix("free some disk space, or point TMPDIR (TEMP on Windows) at a private folder and run `gaiad restart`")
}

// removeSecretFile may be given a path from the pid file, so it removes nothing but such a file and its emptied folder.
func removeSecretFile(path string) {
	if filepath.Base(path) == secretFileName && safefile.Remove(path) == nil {
		_ = os.Remove(filepath.Dir(path))
	}
}

// refreshSecretFile keeps the system's temp cleaner away: agents read the file again for each call.
func refreshSecretFile(path string) {
	if now := time.Now(); path != "" {
		_ = errors.Join(os.Chtimes(path, now, now), os.Chtimes(filepath.Dir(path), now, now))
	}
}

// openLog starts a spawn's log, and drops the oldest.
func openLog(dir string, port int) (*logfile.Writer, string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, "", err
	}
	path := filepath.Join(dir, "sidecar-"+strconv.Itoa(port)+".log")
	logs := logsIn(dir)
	for _, old := range append(logs[min(len(logs), logsKept-1):], path) {
		_ = errors.Join(safefile.Remove(old), safefile.Remove(old+".1"))
	}
	log, err := logfile.Open(path)
	return log, path, err
}

// logsIn lists an agent's logs, newest first.
func logsIn(dir string) []string {
	entries, _ := os.ReadDir(dir)
	var paths []string
	modified := map[string]time.Time{}
	for _, entry := range entries {
		info, err := entry.Info()
		if isLog, _ := filepath.Match("sidecar-*.log", entry.Name()); isLog && err == nil {
			path := filepath.Join(dir, entry.Name())
			paths, modified[path] = append(paths, path), info.ModTime()
		}
	}
	slices.SortFunc(paths, func(a, b string) int { return modified[b].Compare(modified[a]) })
	return paths
}

// NewestLog is the path of an agent's latest log, or "" if it has none. It needs no daemon.
func NewestLog(paths home.Paths, id string) (string, error) {
	logs, err := Logs(paths, id)
	return append(logs, "")[0], err
}

// Logs lists an agent's logs, one for each start, the newest first.
func Logs(paths home.Paths, id string) ([]string, error) {
	c, err := openCatalog(paths)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(paths.Agents(), id, "logs") // the running daemon may know agents that we do not
	if spec, err := c.find(id); err == nil {
		dir = c.logDirOf(spec)
	} else if !extraID.MatchString(id) || len(logsIn(dir)) == 0 {
		return nil, err
	}
	return logsIn(dir), nil
}
