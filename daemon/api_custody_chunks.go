package daemon

import (
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/custody"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
)

type chunkItem struct {
	ID        uint64  `json:"id"`
	Content   string  `json:"content"`
	Source    *string `json:"source"`
	CreatedAt float64 `json:"created_at"`
	Score     float64 `json:"score,omitempty"`
}

// ChunkPage is part of an agent's chunks, or the best for a query.
type ChunkPage struct {
	Chunks []chunkItem `json:"chunks"`
	Next   string      `json:"next,omitempty"`
}

func chunkOf(hit custody.Hit) chunkItem {
	return chunkItem{ID: hit.ID, Content: hit.Content, Source: plain.OrNull(hit.Source), CreatedAt: hit.Time, Score: hit.Score}
}

// ChunksRequest stores the chunks of one source.
type ChunksRequest struct {
	Source  string   `json:"source"`
	Chunks  []string `json:"chunks"`
	Replace bool     `json:"replace"` // the source's earlier chunks go in the same step
}

func (a custodyHandlers) addChunks(c *gin.Context, body ChunksRequest) (NewIDs, error) {
	ids, err := a.custody.AddChunks(c.Request.Context(), caller(c), body.Source, body.Chunks, body.Replace)
	return NewIDs{ids}, err
}

func (a custodyHandlers) listChunks(c *gin.Context) (ChunkPage, error) {
	page, err := a.custody.Rows(client.RowFilter{Agent: caller(c), Kind: client.ChunkRow, Source: c.Query("source")}, pageOf(c))
	return ChunkPage{each(page.Rows, func(r client.Row) chunkItem { return chunkOf(custody.Hit{Row: r}) }), page.Next}, err
}

func (a custodyHandlers) deleteChunks(c *gin.Context) (Deletion, error) {
	source, given := c.GetQuery("source")
	if !given {
		return Deletion{}, fault.New(http.StatusBadRequest, `"source" is missing`).Fix("add ?source= and the source whose chunks are to go")
	}
	deleted, err := a.custody.DeleteChunks(caller(c), source)
	return Deletion{deleted}, err
}

// ChunkQuery searches an agent's chunks.
type ChunkQuery struct {
	Query string          `json:"query"`
	K     json.RawMessage `json:"k"` // how many chunks; 4 if absent
}

func (a custodyHandlers) queryChunks(c *gin.Context, body ChunkQuery) (ChunkPage, error) {
	k := 4
	if body.K != nil {
		k, _ = strconv.Atoi(string(body.K)) // null, true and 4.0 give 0, which the store refuses
	}
	hits, err := a.custody.Query(caller(c), body.Query, k)
	return ChunkPage{Chunks: each(hits, chunkOf)}, err
}
