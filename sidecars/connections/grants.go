package connections

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/textfile"
)

// grantFile is GAIA's record of which agent may use which connection. gaiad only reads it.
//
// The credential store is shared by all of a user's homes, so the grants file is all that keeps a scratch
// home from the real mailbox. It is therefore the one beside the home's own agents.
type grantFile struct {
	path  string
	usual string // where GAIA writes it, whatever the home
}

func grantFileOf(paths home.Paths) grantFile {
	name := filepath.Join("connectors", "grants.json")
	return grantFile{path: filepath.Join(paths.State, name), usual: filepath.Join(paths.User, ".gaia", name)}
}

// errGrantsUnreadable is no sign that a grant was removed: the sidecar keeps its token, and gets no new one.
var errGrantsUnreadable = errors.New("cannot read the grants")

// granted returns the scopes of a grant, or none if there is no such grant.
func (l grantFile) granted(provider, grantID string) ([]string, error) {
	var grants map[string]map[string][]string
	if err := textfile.ReadJSON(l.path, &grants); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Errorf("%w: %w", errGrantsUnreadable, err).Fix("correct the file, or delete it and grant again with `gaia connectors`")
	}
	return grants[provider][grantID], nil
}

// passedOver explains the case of a home that has no grants while the user's usual one has. It is empty otherwise.
func (l grantFile) passedOver() string {
	_, ours := os.Stat(l.path)
	if _, usual := os.Stat(l.usual); ours == nil || usual != nil {
		return ""
	}
	return fmt.Sprintf("this home has no grants of its own; to share your usual ones, make %s a link to %s",
		filepath.Dir(l.path), filepath.Dir(l.usual))
}
