package daemon

import (
	"context"
	"io"
	"net/http"

	"github.com/gin-gonic/gin"

	"gaiad/client"
)

func (d *daemon) userCustodyRoutes() []route {
	return []route{
		{http.MethodGet, "/custody", hostOnly, daemonToken, reply(d.showCustody)},
		{http.MethodPut, "/custody", hostOnly, daemonToken, custodyChore(d, d.replaceCustody)},
		{http.MethodGet, "/custody/rows", hostOnly, daemonToken, reply(d.listCustodyRows)},
		{http.MethodGet, "/custody/export", hostOnly, daemonToken, stream(d.exportCustody)},
		{http.MethodPost, "/custody/import", hostOnly, daemonToken, custodyChore(d, d.importCustody)},
		{http.MethodPost, "/custody/forget", hostOnly, daemonToken, custodyChore(d, d.forgetCustody)},
		{http.MethodGet, "/custody/backups", hostOnly, daemonToken, reply(d.listBackups)},
		{http.MethodPost, "/custody/backups", hostOnly, daemonToken, custodyChore(d, d.backUpCustody)},
		{http.MethodPost, "/custody/restore", hostOnly, daemonToken, custodyChore(d, d.restoreCustody)},
		{http.MethodPost, "/custody/verify", hostOnly, daemonToken, custodyChore(d, d.verifyCustody)},
		{http.MethodGet, "/custody/conversations/:name", hostOnly, daemonToken, reply(d.showConversation)},
		{http.MethodPost, "/custody/conversations/:name", hostOnly, daemonToken, reply(d.addToConversation)},
	}
}

// custodyChore is reply for work on the whole store, which must not hold up a stop.
func custodyChore[T any](d *daemon, handle func(context.Context, *gin.Context) (T, error)) gin.HandlerFunc {
	return reply(func(c *gin.Context) (T, error) {
		ctx, done := d.untilStop(c)
		defer done()
		return handle(ctx, c)
	})
}

func (d *daemon) showCustody(*gin.Context) (client.CustodySummary, error) { return d.custody.Summary() }

func (d *daemon) listCustodyRows(c *gin.Context) (client.RowPage, error) {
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
	return d.custody.Rows(filter, pageOf(c))
}

func (d *daemon) exportCustody(c *gin.Context) error {
	ctx, done := d.untilStop(c)
	defer done()
	export, err := d.custody.Export(ctx, c.Query("agent"))
	if err != nil {
		return err
	}
	defer export.Close()
	c.Header("Content-Type", "application/jsonl")
	_, err = io.Copy(c.Writer, export)
	return err
}

func (d *daemon) importCustody(ctx context.Context, c *gin.Context) (client.Imported, error) {
	return d.custody.Import(ctx, c.Request.Body)
}

func (d *daemon) replaceCustody(ctx context.Context, c *gin.Context) (client.Restored, error) {
	return d.custody.Replace(ctx, c.Request.Body)
}

type restoreRequest struct {
	Backup string `json:"backup"` // its name; the latest that is intact if absent
}

func (d *daemon) restoreCustody(ctx context.Context, c *gin.Context) (client.Restored, error) {
	body, err := decode[restoreRequest](c)
	if err != nil {
		return client.Restored{}, err
	}
	return d.custody.Restore(ctx, body.Backup)
}

func (d *daemon) forgetCustody(ctx context.Context, c *gin.Context) (client.Forgotten, error) {
	request, err := decode[client.ForgetRequest](c)
	if err != nil {
		return client.Forgotten{}, err
	}
	return d.custody.Forget(ctx, request)
}

func (d *daemon) listBackups(*gin.Context) (client.Backups, error) {
	return client.Backups{Backups: d.custody.Backups()}, nil
}

func (d *daemon) backUpCustody(ctx context.Context, _ *gin.Context) (client.Backup, error) {
	return d.custody.BackUp(ctx)
}

func (d *daemon) verifyCustody(ctx context.Context, _ *gin.Context) (client.CustodySummary, error) {
	return d.custody.Verify(ctx)
}

func (d *daemon) showConversation(c *gin.Context) (client.Conversation, error) {
	return d.custody.Conversation(param(c, "name"))
}

type addition struct {
	Added int `json:"added"`
}

func (d *daemon) addToConversation(c *gin.Context) (addition, error) {
	body, err := decodeObject[client.Conversation](c)
	if err != nil {
		return addition{}, err
	}
	return addition{len(body.Messages)}, d.custody.AddToConversation(param(c, "name"), body.Messages)
}
