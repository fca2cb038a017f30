package daemon

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/gin-gonic/gin"

	"gaiad/custody"
	"gaiad/daemon/models"
	"gaiad/internal/fault"
	"gaiad/internal/jsonbody"
)

// maxCustodyBody has room for the largest item with every byte escaped.
const maxCustodyBody = 8 * custody.MaxItem

type custodyHandlers struct {
	custody *custody.Store
	models  *models.Manager // whose cache may hold what is forgotten
}

func (a custodyHandlers) routes() []route {
	return slices.Concat(a.agentCustodyRoutes(), a.userCustodyRoutes())
}

// decodeObject is decode for the custody routes that cannot do without a body.
func decodeObject[T any](c *gin.Context) (value T, err error) {
	body, err := jsonbody.Read(c.Writer, c.Request, maxCustodyBody)
	if err != nil {
		return value, err
	}
	if !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		return value, fault.New(http.StatusUnprocessableEntity, "the request body must be a JSON object")
	}
	return jsonbody.Parse[T](body)
}

// LooseText takes any JSON value, as GAIA does. One that is not a string is kept as its JSON.
type LooseText struct {
	text string
	set  bool // it was there, and not null
}

// UnmarshalJSON implements json.Unmarshaler.
func (l *LooseText) UnmarshalJSON(value []byte) error {
	l.set = string(value) != "null"
	if !l.set || value[0] == '"' {
		return json.Unmarshal(value, &l.text)
	}
	var compact bytes.Buffer
	err := json.Compact(&compact, value)
	l.text = strings.ToValidUTF8(compact.String(), "\uFFFD")
	return err
}

func pageOf(c *gin.Context) custody.Page {
	page := custody.Page{Cursor: c.Query("cursor")}
	if text := c.Query("limit"); text != "" {
		page.Limit, _ = strconv.Atoi(text)
		if page.Limit == 0 {
			page.Limit = -1 // for the store to refuse
		}
	}
	return page
}

func idOf(text string) (uint64, error) {
	id, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, fault.New(http.StatusBadRequest, "the id must be a whole number, not %.40q", text)
	}
	return id, nil
}

// each gives rows the shape that a route answers with. The result is never null.
func each[From, To any](rows []From, shape func(From) To) []To {
	shaped := make([]To, len(rows))
	for i, row := range rows {
		shaped[i] = shape(row)
	}
	return shaped
}
