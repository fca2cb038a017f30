package custody

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/testkit"
)

// model is custody as one slice of rows in the order of their making, without times and hashes.
type model struct {
	*testing.T
	*rand.Rand
	store  *Store
	rows   []row
	lastID map[rowKind]uint64
}

func TestTheStoreAgreesWithAModel(t *testing.T) {
	testkit.Slow(t)
	for seed := range uint64(4) {
		m := &model{T: t, Rand: rand.New(rand.NewPCG(seed, 0)), store: newStore(t), lastID: map[rowKind]uint64{}}
		for step := range 300 {
			agent := m.pick("a", "ab")
			m.write(agent)
			if step%60 == 59 {
				m.forgetAndMove()
			}
			m.compare(agent)
			if t.Failed() {
				t.Fatalf("seed %d, step %d", seed, step)
			}
		}
	}
}

func (m *model) pick(choices ...string) string { return choices[m.IntN(len(choices))] }

func (m *model) text() string {
	words := make([]string, 1+m.IntN(5))
	for i := range words {
		words[i] = m.pick("the", "the", "the", "The", "of", "of", "cat", "Öl", "zebra", fmt.Sprint("w", m.IntN(9)))
	}
	return strings.Join(words, " ")
}

func (m *model) add(r row) uint64 {
	m.lastID[r.Kind]++
	r.ID = m.lastID[r.Kind]
	m.rows = append(m.rows, r)
	return r.ID
}

func (m *model) drop(which func(row) bool) int {
	before := len(m.rows)
	m.rows = slices.DeleteFunc(m.rows, which)
	return before - len(m.rows)
}

func (m *model) where(keep func(row) bool) []row {
	return slices.DeleteFunc(slices.Clone(m.rows), func(r row) bool { return !keep(r) })
}

// allowed requires err to be the refusal, if there is cause for one, and nil otherwise.
func (m *model) allowed(err error, refused bool, status int) bool {
	if (err != nil) != refused || (refused && fault.Status(err) != status) {
		m.Fatalf("got %v; refused with %d: %t", err, status, refused)
	}
	return !refused
}

func (m *model) write(agent string) {
	text, name := m.text(), m.pick("x", "y", "z", "xy")
	session := slices.IndexFunc(m.rows, func(r row) bool { return r.Kind == sessionRow && r.Session == name })
	foreign, status := session < 0 || m.rows[session].Agent != agent, 403
	if session < 0 {
		status = 404
	}
	switch m.IntN(12) {
	case 0, 1:
		want := m.add(row{Kind: memoryRow, Agent: agent, Scope: "user", Content: text})
		testkit.Equal(m, "id", got(m.store.Remember(agent, "user", text)), want)
	case 2:
		id := m.Uint64N(m.lastID[memoryRow] + 2)
		found := m.drop(func(r row) bool { return r.Kind == memoryRow && r.Agent == agent && r.ID == id })
		m.allowed(m.store.DeleteMemory(agent, id), found == 0, 404)
	case 3:
		if m.allowed(failure(m.store.CreateSession(agent, name)), session >= 0, 403) {
			m.rows = append(m.rows, row{Kind: sessionRow, Agent: agent, Session: name})
		}
	case 4, 5, 6:
		if seq, err := m.store.Append(agent, name, client.Message{Role: "user", Content: text}); m.allowed(err, foreign, status) {
			testkit.Equal(m, "seq", seq, m.rows[session].ID)
			m.rows[session].ID++
			m.rows = append(m.rows, row{Kind: messageRow, Agent: agent, ID: seq, Session: name, Role: "user", Content: text})
		}
	case 7:
		if m.allowed(m.store.DeleteSession(agent, name), foreign, status) {
			m.drop(func(r row) bool { return r.Session == name })
		}
	case 8:
		used := m.where(func(r row) bool { return r.Agent == agent && r.ActionID == text })
		if m.allowed(failure(m.store.Audit(agent, Action{ID: text, Action: name})), len(used) > 0, 409) {
			m.add(row{Kind: auditRow, Agent: agent, ActionID: text, Action: name})
		}
	default:
		m.writeChunks(agent, name)
	}
}

func (m *model) writeChunks(agent, source string) {
	ofSource := func(r row) bool { return r.Agent == agent && r.Source == source }
	choice, texts := m.IntN(10), []string{m.text(), m.text(), m.text()}
	if choice == 0 {
		testkit.Equal(m, "deleted", got(m.store.DeleteChunks(agent, source)), m.drop(ofSource))
		return
	}
	if choice == 1 {
		m.drop(ofSource)
	}
	for i, id := range got(m.store.AddChunks(context.Background(), agent, source, texts, choice == 1)) {
		testkit.Equal(m, "id", id, m.add(row{Kind: chunkRow, Agent: agent, Source: source, Content: texts[i]}))
	}
}

// forgetAndMove forgets a word, then moves what is left to another store, and restarts that.
func (m *model) forgetAndMove() {
	word := fmt.Sprint("w", m.IntN(9))
	got(m.store.Forget(m.Context(), client.ForgetRequest{RowFilter: client.RowFilter{Text: word}}))
	m.drop(func(r row) bool { return strings.Contains(r.Content, word) })
	for i, r := range m.rows {
		if strings.Contains(r.ActionID, word) {
			m.rows[i] = redact(r)
		}
	}
	got(m.store.Verify(m.Context()))
	export, next := exported(m.store), newStore(m)
	got(next.Import(m.Context(), strings.NewReader(export)))
	next.Close()
	m.store = storeIn(m, next.paths.Host)
	testkit.Equal(m, "the export", exported(m.store), export)
}

func (m *model) compare(agent string) {
	var want, listed []client.Row
	for _, kind := range kinds {
		rows := m.where(func(r row) bool { return r.Agent == agent && r.Kind == kind })
		if kind != messageRow && kind != auditRow {
			slices.Reverse(rows)
		}
		for _, r := range rows {
			want = append(want, r.toAPI())
		}
	}
	for page, more := (Page{Limit: 1 + m.IntN(40)}), true; more; more = page.Cursor != "" {
		part := got(m.store.Rows(client.RowFilter{Agent: agent}, page))
		for _, r := range part.Rows {
			r.Time, r.Digest, r.Hash = 0, "", ""
			listed = append(listed, r)
		}
		page.Cursor = part.Next
	}
	bySession := func(a, b client.Row) int { return cmp.Compare(a.Session, b.Session) } // their order depends on the clock
	slices.SortStableFunc(want, bySession)
	slices.SortStableFunc(listed, bySession)
	if !slices.Equal(listed, want) {
		m.Errorf("listed %v\nwant %v", listed, want)
	}
	m.compareRanking(agent, m.text(), 1+m.IntN(5))
}

// compareRanking scores every chunk by the textbook formula.
func (m *model) compareRanking(agent, query string, k int) {
	chunks := m.where(func(r row) bool { return r.Agent == agent && r.Kind == chunkRow })
	words := func(text string) []string { return slices.Sorted(strings.FieldsSeq(strings.ToLower(text))) }
	frequency, total, count := map[string]float64{}, 0.0, float64(len(chunks))
	for _, chunk := range chunks {
		total += float64(len(words(chunk.Content)))
		for _, word := range slices.Compact(words(chunk.Content)) {
			frequency[word]++
		}
	}
	scores, best := map[uint64]float64{}, []float64{}
	for _, chunk := range chunks {
		length := float64(len(words(chunk.Content)))
		for _, word := range slices.Compact(words(query)) {
			tf := float64(strings.Count(strings.ToLower(chunk.Content), word))
			scores[chunk.ID] += math.Log(1+(count-frequency[word]+0.5)/(frequency[word]+0.5)) * tf * 2.2 / (tf + 1.2*(0.25+0.75*length*count/total))
		}
		if scores[chunk.ID] > 0 {
			best = append(best, scores[chunk.ID])
		}
	}
	slices.Sort(best)
	slices.Reverse(best)
	hits := got(m.store.Query(agent, query, k))
	if !slices.EqualFunc(hits, best[:min(k, len(best))], func(hit Hit, score float64) bool {
		return math.Abs(hit.Score-score)+math.Abs(hit.Score-scores[hit.ID]) < 1e-9
	}) {
		m.Errorf("%q found %v, want the scores %v", query, hits, best)
	}
}
