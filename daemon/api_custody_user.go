package daemon

import (
	"context"
	"io"
	"net/http"

	"github.com/gin-gonic/gin"

	"gaiad/client"
)

func (a custodyHandlers) userCustodyRoutes() []route {
	return []route{
		{http.MethodGet, "/custody", hostOnly, daemonToken, reply(withNothing(a.custody.Summary))},
		{http.MethodPut, "/custody", hostOnly, daemonToken, reply(a.replaceCustody)},
		{http.MethodGet, "/custody/rows", hostOnly, daemonToken, reply(a.listCustodyRows)},
		{http.MethodGet, "/custody/export", hostOnly, daemonToken, stream(a.exportCustody)},
		{http.MethodPost, "/custody/import", hostOnly, daemonToken, reply(a.importCustody)},
		{http.MethodPost, "/custody/forget", hostOnly, daemonToken, reply(withBody(a.forget))},
		{http.MethodGet, "/custody/backups", hostOnly, daemonToken, reply(a.listBackups)},
		{http.MethodPost, "/custody/backups", hostOnly, daemonToken, reply(withContext(a.custody.BackUp))},
		{http.MethodPost, "/custody/restore", hostOnly, daemonToken, reply(withBody(a.restoreCustody))},
		{http.MethodPost, "/custody/verify", hostOnly, daemonToken, reply(withContext(a.custody.Verify))},
		{http.MethodGet, "/custody/conversations/:name", hostOnly, daemonToken, reply(withParam("name", a.custody.Conversation))},
		{http.MethodPost, "/custody/conversations/:name", hostOnly, daemonToken, reply(taking(decodeObject, a.addToConversation))},
	}
}

func (a custodyHandlers) listCustodyRows(c *gin.Context) (client.RowPage, error) {
	filter := client.RowFilter{
		Agent: c.Query("agent"), Kind: client.RowKind(c.Query("kind")),
		Session: c.Query("session"), Source: c.Query("source"), Text: c.Query("text"),
	}
	if text := c.Query("id"); text != "" {
		id, err := idOf(text)
		if err != nil {
			return client.RowPage{}, err
		}
		filter.ID = &id
	}
	return a.custody.Rows(filter, pageOf(c))
}

func (a custodyHandlers) exportCustody(c *gin.Context) error {
	ctx := c.Request.Context()
	export, err := a.custody.Export(ctx, c.Query("agent"))
	if err != nil {
		return err
	}
	defer export.Close()
	c.Header("Content-Type", "application/jsonl")
	_, err = io.Copy(c.Writer, export)
	return err
}

// sizedBody lets the store refuse an export that is too large without reading it.
type sizedBody struct {
	io.Reader
	size int64 // -1 if unknown
}

func (b sizedBody) Size() int64 { return b.size }

func (a custodyHandlers) importCustody(c *gin.Context) (client.Imported, error) {
	return a.custody.Import(c.Request.Context(), sizedBody{c.Request.Body, c.Request.ContentLength})
}

func (a custodyHandlers) replaceCustody(c *gin.Context) (client.Restored, error) {
	return a.custody.Replace(c.Request.Context(), sizedBody{c.Request.Body, c.Request.ContentLength})
}

// RestoreRequest chooses a backup.
type RestoreRequest struct {
	Backup string `json:"backup"` // its name; the latest that is intact if absent
}

func (a custodyHandlers) restoreCustody(ctx context.Context, body RestoreRequest) (client.Restored, error) {
	return a.custody.Restore(ctx, body.Backup)
}

func (a custodyHandlers) listBackups(*gin.Context) (client.Backups, error) {
	return client.Backups{Backups: a.custody.Backups()}, nil
}

// Addition counts the messages that were added.
type Addition struct {
	Added int `json:"added"`
}

func (a custodyHandlers) addToConversation(c *gin.Context, body client.Conversation) (Addition, error) {
	err := a.custody.AddToConversation(param(c, "name"), body.Messages)
	return Addition{len(body.Messages)}, err
}

func (a custodyHandlers) forget(ctx context.Context, request client.ForgetRequest) (client.Forgotten, error) {
	forgotten, err := a.custody.Forget(ctx, request)
	if err == nil && !request.DryRun {
		_, err = a.models.Cache.ForgetAgents()
	}
	return forgotten, err
}
