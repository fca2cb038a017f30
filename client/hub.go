package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"gaiad/internal/clock"
	"gaiad/internal/fault"
)

// CatalogRequest says what Catalog should list.
type CatalogRequest struct {
	Refresh             bool // ask the hub even if it was asked a moment ago
	InstalledOnly       bool // which needs no network
	IncludeUnsupervised bool // also the packages that the daemon has no spec for
}

// Catalog is what the hub offers, and what of it is installed.
type Catalog struct {
	Agents       []CatalogEntry `json:"agents"`
	Source       string         `json:"source"`  // network, memory, cache or local
	Offline      bool           `json:"offline"` // the hub did not answer, and this is the last copy
	GeneratedAt  *string        `json:"generated_at"`
	HubURL       string         `json:"hub_url"`
	Unsupervised []string       `json:"unsupervised_filtered"` // the ids that were left out
}

// CatalogEntry is one package. On the wire it also has every other field of the hub's index.
type CatalogEntry struct {
	ID            string `json:"id"`
	Name          string `json:"name"`
	Description   string `json:"description"`
	LatestVersion string `json:"latest_version"`
	SecurityTier  string `json:"security_tier"`
	Size          int64  `json:"download_size_bytes"`
	Deprecated    bool   `json:"deprecated"`
	InstallState
}

// InstallState is what the daemon adds to an entry of the hub's index.
type InstallState struct {
	Installed          bool    `json:"installed"`
	InstalledVersion   *string `json:"installed_version"`
	UpdateAvailable    bool    `json:"update_available"`
	Supervised         bool    `json:"supervised"`
	InstallableVersion *string `json:"installable_version"`   // the highest that suits the claimed GAIA release
	RequiresGAIA       *string `json:"requires_gaia_version"` // set when the latest does not
	CoreGateError      string  `json:"core_gate_error,omitempty"`
	PreviousVersion    string  `json:"previous_version,omitempty"` // what a rollback returns to
	Damaged            string  `json:"damaged,omitempty"`          // why the install will not be run
}

// InstallRequest asks for an agent from the hub.
type InstallRequest struct {
	Version string `json:"version,omitempty"` // the highest installable one if empty
	Trusted bool   `json:"trusted"`           // needed unless the hub has verified the package
}

// LockInstallRequest asks for the binary that a binaries.lock.json pins.
type LockInstallRequest struct {
	Path    string `json:"path"`               // absolute; the daemon reads the file
	BaseURL string `json:"base_url,omitempty"` // a mirror of the lock's own
}

// InstallStatus is how an agent's latest install stands.
type InstallStatus struct {
	ID      string  `json:"agent_id"`
	Status  string  `json:"status"`
	Phase   string  `json:"phase"`
	Percent int     `json:"percent"`
	Version *string `json:"version"`
	Error   *string `json:"error"`

	BytesDone  int64    `json:"bytes_done"`
	BytesTotal int64    `json:"bytes_total"`          // 0 if unknown
	Notes      []string `json:"notes,omitempty"`      // warnings, retries and waits, oldest first
	ErrorKind  string   `json:"error_kind,omitempty"` // such as KindNoBuild
	Restarted  bool     `json:"restarted,omitempty"`  // the agent was running, and runs the new version now
}

// The values of InstallStatus.Status.
const (
	InstallQueued    = "queued"
	InstallRunning   = "running"
	InstallCompleted = "completed"
	InstallFailed    = "failed"
)

// KindNoBuild is the Kind of an install that failed because nothing is published for this platform.
const KindNoBuild = "no_build"

// KindUnreachable is the Kind of a failure to reach the hub.
const KindUnreachable = "hub_unreachable"

// HubChange is the answer to an install, an uninstall or a rollback.
type HubChange struct {
	ID      string  `json:"agent_id"`
	Status  string  `json:"status"`  // queued, uninstalled or rolled_back
	Version *string `json:"version"` // the one asked for, removed or returned to
}

// Catalog lists the hub's agents.
func (c *Client) Catalog(ctx context.Context, request CatalogRequest) (Catalog, error) {
	query := fmt.Sprintf("?refresh=%t&installed_only=%t&include_unsupervised=%t",
		request.Refresh, request.InstalledOnly, request.IncludeUnsupervised)
	return call[Catalog](ctx, c, http.MethodGet, daemonV1+"/catalog"+query, nil)
}

// Install begins to install or upgrade an agent. PollInstall follows it.
func (c *Client) Install(ctx context.Context, id string, request InstallRequest) (HubChange, error) {
	return call[HubChange](ctx, c, http.MethodPost, agentPath(id)+"/install", request)
}

// InstallFromLock is Install from a lock file rather than the hub.
func (c *Client) InstallFromLock(ctx context.Context, id string, request LockInstallRequest) (HubChange, error) {
	return call[HubChange](ctx, c, http.MethodPost, hostAgentPath(id)+"/install-from-lock", request)
}

// InstallStatus reports on an agent's latest install since the daemon started.
func (c *Client) InstallStatus(ctx context.Context, id string) (InstallStatus, error) {
	return call[InstallStatus](ctx, c, http.MethodGet, agentPath(id)+"/install-status", nil)
}

const pollLimit = 10 * time.Second

// PollInstall follows an install to its end, and calls watch with each status that read gives.
func PollInstall(
	ctx context.Context, id string, read func(context.Context, string) (InstallStatus, error), watch func(InstallStatus),
) (InstallStatus, error) {
	var status InstallStatus
	for range clock.Poll(ctx, 100*time.Millisecond) {
		limited, cancel := context.WithTimeout(ctx, pollLimit)
		var err error
		status, err = read(limited, id)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			continue // a new connection tells a slow daemon from one that has gone
		}
		if err != nil && ctx.Err() == nil && (StatusOf(err) == 0 || StatusOf(err) == http.StatusNotFound) {
			return status, fault.Errorf("gaiad stopped before %s was installed", id).Fix("run the command again, and the download resumes")
		}
		if err != nil {
			return status, err
		}
		watch(status)
		switch {
		case status.Status == InstallCompleted:
			return status, nil
		case status.Error != nil:
			return status, &Error{Status: http.StatusOK, Detail: *status.Error, Kind: status.ErrorKind}
		}
	}
	return status, context.Cause(ctx)
}

// Uninstall stops an agent and removes its files, but for its config.json.
func (c *Client) Uninstall(ctx context.Context, id string) (HubChange, error) {
	return call[HubChange](ctx, c, http.MethodDelete, agentPath(id)+"?purge=false", nil) // said, as an older daemon always purges
}

// Purge is Uninstall, and also deletes the agent's config.json.
func (c *Client) Purge(ctx context.Context, id string) (HubChange, error) {
	return call[HubChange](ctx, c, http.MethodDelete, agentPath(id)+"?purge=true", nil)
}

// Rollback exchanges an agent's version with the one before it.
func (c *Client) Rollback(ctx context.Context, id string) (HubChange, error) {
	return call[HubChange](ctx, c, http.MethodPost, hostAgentPath(id)+"/rollback", nil)
}

func hostAgentPath(id string) string { return hostV1 + "/agents/" + url.PathEscape(id) }
