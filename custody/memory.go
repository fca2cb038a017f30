package custody

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
)

func now() float64 { return clock.Seconds(time.Now()) }

func checkScope(scope string) error {
	if scope != "agent" && scope != "user" {
		return invalid("there is no scope %.40q", scope).Fix(`use "agent" or "user"`)
	}
	return nil
}

// Remember stores a memory and returns its id. The scope is only a label: no other agent can read it.
func (s *Store) Remember(agent, scope, item string) (id uint64, err error) {
	if err := cmp.Or(required("item", item, MaxItem), checkScope(scope)); err != nil {
		return 0, err
	}
	err = s.write(func(t tables) error {
		id = t.nextID(memoryRow)
		return t.insertWithinQuota(row{Kind: memoryRow, Agent: agent, ID: id, Time: now(), Scope: scope, Content: item})
	})
	return id, err
}

// Recall lists the memories that contain query, newest first. A nil scope means both.
func (s *Store) Recall(agent string, scope *string, query string, page Page) (client.RowPage, error) {
	err := atMost("query", query, maxQuery)
	if scope != nil {
		err = cmp.Or(checkScope(*scope), err)
	}
	if err != nil {
		return client.RowPage{}, err
	}
	query = fold(query)
	keep := func(r row) bool {
		return (scope == nil || r.Scope == *scope) && (query == "" || strings.Contains(fold(r.Content), query))
	}
	return s.page(page, func(t tables, p *pager) error { return p.fill(t, keep, rangeOf(agent, memoryRow)) })
}

// DeleteMemory treats another agent's memory as one that does not exist.
func (s *Store) DeleteMemory(agent string, id uint64) error {
	return s.write(func(t tables) error {
		memory, found := t.row(kindKey(agent, memoryRow, number(id)))
		if !found {
			return fault.New(http.StatusNotFound, "%s has no memory %d", agent, id)
		}
		t.remove(memory)
		return nil
	})
}
