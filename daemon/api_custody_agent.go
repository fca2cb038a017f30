package daemon

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/custody"
	"gaiad/daemon/cache"
	"gaiad/internal/fault"
)

// agentCustodyRoutes never take an agent's id from the request: it comes from the secret alone.
func (a custodyHandlers) agentCustodyRoutes() []route {
	return []route{
		{http.MethodGet, "/version", hostOnly, anyone, reply(custodyVersion)},
		{http.MethodPost, "/memory", hostOnly, custodySecret, reply(taking(decodeObject, a.addMemory))},
		{http.MethodGet, "/memory", hostOnly, custodySecret, reply(a.listMemory)},
		{http.MethodDelete, "/memory/:id", hostOnly, custodySecret, reply(a.deleteMemory)},
		{http.MethodPost, "/sessions", hostOnly, custodySecret, reply(taking(decode, a.createSession))},
		{http.MethodGet, "/sessions", hostOnly, custodySecret, reply(a.listSessions)},
		{http.MethodGet, "/sessions/:id", hostOnly, custodySecret, stream(a.showTranscript)},
		{http.MethodDelete, "/sessions/:id", hostOnly, custodySecret, reply(a.deleteSession)},
		{http.MethodPost, "/sessions/:id/messages", hostOnly, custodySecret, reply(taking(decodeObject, a.addMessage))},
		{http.MethodPost, "/rag/chunks", hostOnly, custodySecret, reply(taking(decodeObject, a.addChunks))},
		{http.MethodGet, "/rag/chunks", hostOnly, custodySecret, reply(a.listChunks)},
		{http.MethodDelete, "/rag/chunks", hostOnly, custodySecret, reply(a.deleteChunks)},
		{http.MethodPost, "/rag/query", hostOnly, custodySecret, reply(taking(decodeObject, a.queryChunks))},
		{http.MethodPost, "/audit", hostOnly, custodySecret, reply(taking(decodeObject, a.addAudit))},
		{http.MethodGet, "/audit", hostOnly, custodySecret, reply(a.listAudit)},
	}
}

type (
	// CustodyAPI is the version of the custody routes.
	CustodyAPI struct {
		Version string `json:"apiVersion"`
	}
	// NewID names what was stored.
	NewID struct {
		ID uint64 `json:"id"`
	}
	// NewIDs name the chunks that were stored, in their order.
	NewIDs struct {
		IDs []uint64 `json:"ids"`
	}
	// NewSeq is the place of what was appended.
	NewSeq struct {
		Seq uint64 `json:"seq"`
	}
	// Deletion counts what was deleted.
	Deletion struct {
		Deleted int `json:"deleted"`
	}
)

func custodyVersion(*gin.Context) (CustodyAPI, error) { return CustodyAPI{"1.0"}, nil }

type memoryItem struct {
	ID        uint64  `json:"id"`
	Scope     string  `json:"scope"`
	Content   string  `json:"content"`
	CreatedAt float64 `json:"created_at"`
}

// MemoryPage is part of an agent's memory.
type MemoryPage struct {
	Items []memoryItem `json:"items"`
	Next  string       `json:"next,omitempty"`
}

// MemoryRequest is something to remember.
type MemoryRequest struct {
	Item    LooseText `json:"item"`
	Content LooseText `json:"content"` // stands in for an absent item
	Scope   *string   `json:"scope"`   // agent, the default, or user
}

func (a custodyHandlers) addMemory(c *gin.Context, body MemoryRequest) (NewID, error) {
	if !body.Item.set {
		body.Item = body.Content
	}
	id, err := a.custody.Remember(caller(c), *cmp.Or(body.Scope, new("agent")), body.Item.text)
	return NewID{id}, err
}

func (a custodyHandlers) listMemory(c *gin.Context) (MemoryPage, error) {
	var scope *string
	if given, set := c.GetQuery("scope"); set {
		scope = &given
	}
	page, err := a.custody.Recall(caller(c), scope, c.Query("query"), pageOf(c))
	return MemoryPage{each(page.Rows, func(r client.Row) memoryItem { return memoryItem{r.ID, r.Scope, r.Content, r.Time} }), page.Next}, err
}

func (a custodyHandlers) deleteMemory(c *gin.Context) (Deletion, error) {
	id, err := idOf(param(c, "id"))
	if err != nil {
		return Deletion{}, err
	}
	err = a.custody.DeleteMemory(caller(c), id)
	return Deletion{1}, err
}

// SessionItem is one session.
type SessionItem struct {
	SessionID string  `json:"session_id"`
	CreatedAt float64 `json:"created_at,omitempty"`
}

// SessionPage is part of an agent's sessions.
type SessionPage struct {
	Sessions []SessionItem `json:"sessions"`
	Next     string        `json:"next,omitempty"`
}

// MessageItem is one message of a transcript.
type MessageItem struct {
	Seq       uint64  `json:"seq"`
	Role      string  `json:"role"`
	Content   string  `json:"content"`
	CreatedAt float64 `json:"created_at"`
}

// SessionRequest begins a session.
type SessionRequest struct {
	SessionID string `json:"session_id"` // made up if absent
}

func (a custodyHandlers) createSession(c *gin.Context, body SessionRequest) (SessionItem, error) {
	id, err := a.custody.CreateSession(caller(c), body.SessionID)
	return SessionItem{SessionID: id}, err
}

func (a custodyHandlers) listSessions(c *gin.Context) (SessionPage, error) {
	page, err := a.custody.Rows(client.RowFilter{Agent: caller(c), Kind: client.SessionRow}, pageOf(c))
	return SessionPage{each(page.Rows, func(r client.Row) SessionItem { return SessionItem{r.Session, r.Time} }), page.Next}, err
}

// showTranscript sends the whole transcript unless a page is asked for, and holds one page at a time.
func (a custodyHandlers) showTranscript(c *gin.Context) error {
	id, wanted := param(c, "id"), pageOf(c)
	whole := wanted == custody.Page{}
	page, err := a.custody.Transcript(caller(c), id, wanted)
	if err != nil {
		return err
	}
	c.Header("Content-Type", "application/json; charset=utf-8")
	quoted, _ := json.Marshal(id)
	fmt.Fprintf(c.Writer, `{"session_id":%s,"transcript":[`, quoted)
	for separator := ""; ; {
		for _, r := range page.Rows {
			message, _ := json.Marshal(MessageItem{r.ID, r.Role, r.Content, r.Time})
			if _, err := fmt.Fprintf(c.Writer, "%s%s", separator, message); err != nil {
				return err
			}
			separator = ","
		}
		if page.Next == "" {
			_, err = c.Writer.WriteString("]}\n")
			return err
		}
		if !whole {
			_, err = fmt.Fprintf(c.Writer, "],\"next\":%q}\n", page.Next)
			return err
		}
		page, err = a.custody.Transcript(caller(c), id, custody.Page{Cursor: page.Next})
		if err != nil {
			return err
		}
	}
}

func (a custodyHandlers) deleteSession(c *gin.Context) (Deletion, error) {
	err := a.custody.DeleteSession(caller(c), param(c, "id"))
	if err == nil {
		_, err = a.models.Cache.Forget(cache.AgentOwner(caller(c)))
	}
	return Deletion{1}, err
}

// MessageRequest adds to a transcript.
type MessageRequest struct {
	Role    string    `json:"role"`
	Content LooseText `json:"content"`
}

func (a custodyHandlers) addMessage(c *gin.Context, body MessageRequest) (NewSeq, error) {
	if !body.Content.set {
		return NewSeq{}, fault.New(http.StatusBadRequest, `"content" is missing`).Fix(`send "" for an empty message`)
	}
	seq, err := a.custody.Append(caller(c), param(c, "id"), client.Message{Role: body.Role, Content: body.Content.text})
	return NewSeq{seq}, err
}

type auditItem struct {
	Seq       uint64  `json:"seq"`
	ActionID  string  `json:"action_id"`
	Action    string  `json:"action"`
	Summary   string  `json:"summary"`
	Time      float64 `json:"ts"`
	Hash      string  `json:"hash"`
	Forgotten bool    `json:"forgotten,omitempty"`
}

// AuditPage is part of an agent's audit log.
type AuditPage struct {
	Entries []auditItem `json:"entries"`
	Next    string      `json:"next,omitempty"`
}

// AuditRequest records an action.
type AuditRequest struct {
	ActionID string    `json:"action_id"`
	Action   string    `json:"action"`
	Summary  LooseText `json:"summary"`
	Time     float64   `json:"ts"` // Unix seconds; now if absent or 0
}

func (a custodyHandlers) addAudit(c *gin.Context, body AuditRequest) (NewSeq, error) {
	seq, err := a.custody.Audit(caller(c), custody.Action{ID: body.ActionID, Action: body.Action, Summary: body.Summary.text, Time: body.Time})
	return NewSeq{seq}, err
}

func (a custodyHandlers) listAudit(c *gin.Context) (AuditPage, error) {
	page, err := a.custody.Rows(client.RowFilter{Agent: caller(c), Kind: client.AuditRow}, pageOf(c))
	return AuditPage{each(page.Rows, func(r client.Row) auditItem {
		return auditItem{r.ID, r.ActionID, r.Action, r.Content, r.Time, r.Hash, r.Forgotten}
	}), page.Next}, err
}
