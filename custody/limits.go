package custody

import (
	"net/http"

	"gaiad/internal/fault"
	"gaiad/internal/plain"
)

// MaxItem is the most bytes in one memory, message, chunk or audit summary.
const MaxItem = 1 << 20

const (
	maxName     = 1024 // bytes in an id, a role, an action or a source
	maxAgent    = 256 << 20
	rowOverhead = 64 // so that empty rows are not free
	maxChunks   = 1000
	maxQuery    = 16 << 10
	maxResults  = 50

	defaultPage  = 100
	maxPage      = 1000
	maxPageBytes = 8 << 20
)

func invalid(format string, args ...any) *fault.Error {
	return fault.New(http.StatusBadRequest, format, args...)
}

func atMost(field, text string, limit int) error {
	if len(text) <= limit {
		return nil
	}
	return fault.New(http.StatusRequestEntityTooLarge, "%q has %d bytes, over the limit of %s", field, len(text), plain.Bytes(int64(limit))).
		OfKind("custody_item_limit").Fix("shorten it or split it")
}

func required(field, text string, limit int) error {
	if text == "" {
		return invalid("%q is missing or empty", field).Fix("give it some text")
	}
	return atMost(field, text, limit)
}

// checkQuota refuses rows that their agent has no room for, once freed bytes have been given back.
func (t tables) checkQuota(agent string, freed int64, rows ...row) error {
	used, wanted := t.usage(agent).Bytes, -freed
	for _, r := range rows {
		wanted += sizeOf(r)
	}
	if wanted <= 0 || used+wanted <= maxAgent {
		return nil
	}
	return fault.New(http.StatusRequestEntityTooLarge, "%s has %s in custody, and this would take it over its limit of %s",
		agent, plain.Bytes(used), plain.Bytes(maxAgent)).
		OfKind("custody_agent_limit").Fix("delete what is no longer needed, as with `gaiad custody forget --agent %s`", agent)
}

func (t tables) insertWithinQuota(r row) error {
	if err := t.checkQuota(r.Agent, 0, r); err != nil {
		return err
	}
	t.insert(r)
	return nil
}
