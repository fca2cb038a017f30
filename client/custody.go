package client

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
)

const custodyV1 = hostV1 + "/custody"

// RowKind is one of the things that custody keeps.
type RowKind string

// The kinds of row.
const (
	MemoryRow  RowKind = "memory"
	SessionRow RowKind = "session"
	MessageRow RowKind = "message"
	ChunkRow   RowKind = "chunk"
	AuditRow   RowKind = "audit"
)

// Row is one thing in custody, and one line of an export. Kind says which other fields are set.
type Row struct {
	Kind  RowKind `json:"kind"`
	Agent string  `json:"agent"`
	// ID is the id of a memory or chunk, the seq of a message or audit entry, and a session's next seq.
	ID   uint64  `json:"id"`
	Time float64 `json:"time"` // Unix seconds

	Scope    string `json:"scope,omitempty"`     // memory
	Session  string `json:"session,omitempty"`   // session, message
	Role     string `json:"role,omitempty"`      // message
	Source   string `json:"source,omitempty"`    // chunk
	ActionID string `json:"action_id,omitempty"` // audit
	Action   string `json:"action,omitempty"`
	Content  string `json:"content,omitempty"` // the text; an audit entry's summary

	Forgotten bool   `json:"forgotten,omitempty"` // an audit entry whose text the user has removed
	Digest    string `json:"digest,omitempty"`    // of an audit entry's text
	Hash      string `json:"hash,omitempty"`      // of an audit entry and all of its agent's earlier ones
}

// RowFilter selects the rows that match every field that is set.
type RowFilter struct {
	Agent   string  `json:"agent,omitempty"`
	Kind    RowKind `json:"kind,omitempty"`
	ID      *uint64 `json:"id,omitempty"` // needs Kind
	Session string  `json:"session,omitempty"`
	Source  string  `json:"source,omitempty"`
	Text    string  `json:"text,omitempty"` // occurs in the row, in any case
}

// RowPage is part of a list. Next, unless it is empty, is the cursor that continues it.
type RowPage struct {
	Rows []Row  `json:"rows"`
	Next string `json:"next,omitempty"`
}

// CustodySummary is what the store holds.
type CustodySummary struct {
	Path   string         `json:"path"`
	Agents []CustodyUsage `json:"agents"`
	// Warning says why GAIA's custody.db has not been imported, if it has not.
	Warning string `json:"warning,omitempty"`
}

// CustodyUsage is what the store holds for one agent.
type CustodyUsage struct {
	Agent     string          `json:"agent"`
	Rows      map[RowKind]int `json:"rows"`
	Bytes     int64           `json:"bytes"`
	Limit     int64           `json:"limit_bytes"`
	AuditHash string          `json:"audit_hash,omitempty"` // of its latest audit entry
}

// Backup is a copy of custody that the daemon keeps.
type Backup struct {
	Name   string  `json:"name"`
	Path   string  `json:"path"`
	Reason string  `json:"reason"` // auto, manual, or replaced: the store as a restore found it
	Time   float64 `json:"time"`
	Bytes  int64   `json:"bytes"`
}

// Backups lists the backups, newest first.
type Backups struct {
	Backups []Backup `json:"backups"`
}

// Imported counts the rows of an import.
type Imported struct {
	Added   int `json:"added"`
	Present int `json:"already_present"`
}

// Restored is the outcome of a restore.
type Restored struct {
	Rows   int     `json:"rows"`
	Backup *Backup `json:"backup,omitempty"` // the one that was used, unless the caller sent its own
	Kept   string  `json:"kept,omitempty"`   // where the store that was replaced is now
}

// ForgetRequest says what to forget. It needs either a filter or All.
type ForgetRequest struct {
	RowFilter
	All    bool `json:"all,omitempty"`
	DryRun bool `json:"dry_run,omitempty"` // only count
}

// Forgotten is what a forget has removed, or would.
type Forgotten struct {
	Rows       int      `json:"rows"`
	BackupRows int      `json:"backup_rows"`
	Unreadable []string `json:"unreadable"`         // damaged copies, which cannot be searched and so are deleted whole
	Original   string   `json:"original,omitempty"` // GAIA's own custody.db, which is never changed
}

// Conversation is the latest part of a conversation of the user's own.
type Conversation struct {
	Messages []Message `json:"messages"`
	Partial  bool      `json:"partial,omitempty"` // there are earlier messages
	Began    float64   `json:"began,omitempty"`   // tells it from an erased one of the same name; 0 if there is none
}

// Custody sums up what the daemon keeps for each agent.
func (c *Client) Custody(ctx context.Context) (CustodySummary, error) {
	return call[CustodySummary](ctx, c, http.MethodGet, custodyV1, nil)
}

// CustodyRows returns up to limit rows that match, from the start or from a page's Next.
func (c *Client) CustodyRows(ctx context.Context, filter RowFilter, cursor string, limit int) (RowPage, error) {
	query := url.Values{
		"agent": {filter.Agent}, "kind": {string(filter.Kind)}, "session": {filter.Session}, "source": {filter.Source},
		"text": {filter.Text}, "cursor": {cursor}, "limit": {strconv.Itoa(limit)},
	}
	if filter.ID != nil {
		query.Set("id", strconv.FormatUint(*filter.ID, 10))
	}
	return call[RowPage](ctx, c, http.MethodGet, custodyV1+"/rows?"+query.Encode(), nil)
}

// ExportCustody writes one agent's rows as JSON Lines, or everyone's if agent is empty.
func (c *Client) ExportCustody(ctx context.Context, agent string, to io.Writer) error {
	response, err := c.open(ctx, http.MethodGet, custodyV1+"/export?agent="+url.QueryEscape(agent), nil, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(to, response.Body)
	return err
}

// ImportCustody adds the rows of an export: all of them, or none.
func (c *Client) ImportCustody(ctx context.Context, export io.ReadSeeker) (Imported, error) {
	return upload[Imported](ctx, c, http.MethodPost, custodyV1+"/import", export)
}

// ReplaceCustody makes an export the whole content of the store.
func (c *Client) ReplaceCustody(ctx context.Context, export io.ReadSeeker) (Restored, error) {
	return upload[Restored](ctx, c, http.MethodPut, custodyV1, export)
}

// RestoreCustody replaces the store by a backup. An empty name means the latest that is intact.
func (c *Client) RestoreCustody(ctx context.Context, name string) (Restored, error) {
	return call[Restored](ctx, c, http.MethodPost, custodyV1+"/restore", map[string]string{"backup": name})
}

// BackUpCustody makes a backup that is never rotated away.
func (c *Client) BackUpCustody(ctx context.Context) (Backup, error) {
	return call[Backup](ctx, c, http.MethodPost, custodyV1+"/backups", nil)
}

// CustodyBackups works even when the store is damaged.
func (c *Client) CustodyBackups(ctx context.Context) (Backups, error) {
	return call[Backups](ctx, c, http.MethodGet, custodyV1+"/backups", nil)
}

// Forget removes rows from the store and from every backup.
func (c *Client) Forget(ctx context.Context, request ForgetRequest) (Forgotten, error) {
	return call[Forgotten](ctx, c, http.MethodPost, custodyV1+"/forget", request)
}

// VerifyCustody reads the whole store. Damage is an Error with status 503. It creates no store.
func (c *Client) VerifyCustody(ctx context.Context) (CustodySummary, error) {
	return call[CustodySummary](ctx, c, http.MethodPost, custodyV1+"/verify", nil)
}

// Conversation returns what to send an agent as the context of the next turn. A new name has no messages.
func (c *Client) Conversation(ctx context.Context, name string) (Conversation, error) {
	return call[Conversation](ctx, c, http.MethodGet, conversationPath(name), nil)
}

// AddToConversation appends all of the messages, or none.
func (c *Client) AddToConversation(ctx context.Context, name string, messages ...Message) error {
	_, err := call[struct{}](ctx, c, http.MethodPost, conversationPath(name), Conversation{Messages: messages})
	return err
}

func conversationPath(name string) string {
	return custodyV1 + "/conversations/" + url.PathEscape(name)
}

func upload[T any](ctx context.Context, c *Client, method, path string, lines io.ReadSeeker) (reply T, err error) {
	response, err := c.send(ctx, method, path, uploadBody(lines), http.Header{"Content-Type": {"application/jsonl"}})
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&reply)
	return reply, err
}

// uploadBody hides Close, which net/http would call before a second try. It gives the rest of a
// regular file a size, so that the daemon can refuse one that is too large without reading it.
func uploadBody(lines io.ReadSeeker) io.ReadSeeker {
	if file, ok := lines.(*os.File); ok {
		info, statErr := file.Stat()
		offset, seekErr := file.Seek(0, io.SeekCurrent)
		if statErr == nil && seekErr == nil && info.Mode().IsRegular() {
			return io.NewSectionReader(file, offset, info.Size()-offset)
		}
	}
	return struct{ io.ReadSeeker }{lines}
}
