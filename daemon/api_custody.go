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
	"gaiad/internal/fault"
	"gaiad/internal/jsonbody"
	"gaiad/internal/secret"
)

// maxCustodyBody has room for the largest item with every byte escaped.
const maxCustodyBody = 8 * custody.MaxItem

// openCustody builds d.custody, which opens, imports and backs up only once it is used.
func (d *daemon) openCustody() { d.custody = custody.New(d.life, d.paths, d.events) }

// closeCustody is called once no request can reach the store.
func (d *daemon) closeCustody() { d.custody.Close() }

func (d *daemon) custodyRoutes() []route {
	return slices.Concat(d.agentCustodyRoutes(), d.userCustodyRoutes())
}

// custodySecret is the secret of a sidecar that is running now. GAIA refuses with 403 here, not 401.
func custodySecret(d *daemon, r *http.Request) (string, error) {
	if agent, found := d.agents.OwnerOfCustodySecret(secret.Bearer(r)); found {
		return agent, nil
	}
	return "", fault.New(http.StatusForbidden, "the custody secret is missing, wrong or no longer valid").
		Fix("send `Authorization: Bearer <secret>` with this process's GAIA_HOST_CUSTODY_SECRET")
}

func anyone(*daemon, *http.Request) (string, error) { return "anyone", nil }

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

// looseText takes any JSON value, as GAIA does. One that is not a string is kept as its JSON.
type looseText struct {
	text string
	set  bool // it was there, and not null
}

func (l *looseText) UnmarshalJSON(value []byte) error {
	if l.set = string(value) != "null"; !l.set || value[0] == '"' {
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
		if page.Limit, _ = strconv.Atoi(text); page.Limit == 0 {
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
