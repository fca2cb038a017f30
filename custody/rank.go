package custody

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"gaiad/client"
)

// The usual constants of BM25, and how many of a query's terms count: the rarest.
const (
	k1            = 1.2
	lengthNorm    = 0.75
	maxQueryTerms = 64
)

// maxExtraScan is how many bytes of the newest chunks are searched for substrings once whole words have matched.
const maxExtraScan = 1 << 20

// Hit is a chunk that a query found.
type Hit struct {
	client.Row
	Score float64
}

// Query returns an agent's k best chunks by BM25, the newer first among equals. Any room that is left
// goes to the newest chunks that contain the query as a substring, which is all that GAIA's daemon matches.
func (s *Store) Query(agent, query string, k int) (hits []Hit, err error) {
	if err := required("query", query, maxQuery); err != nil {
		return nil, err
	}
	if k < 1 || k > maxResults {
		return nil, invalid(`"k" must be a whole number from 1 to %d`, maxResults)
	}
	words, length := countTerms(query)
	err = s.view(func(t tables) error {
		hits = newRanking(t, agent, words, k).best()
		// Only a query's first and last words can be parts of longer ones. The index has found any between them.
		if len(hits) < k && length <= 2 {
			hits = t.appendContaining(hits, agent, fold(query), k)
		}
		return nil
	})
	return hits, err
}

// appendContaining reads every chunk only for a query that the index could not answer.
func (t tables) appendContaining(hits []Hit, agent, folded string, k int) []Hit {
	ranked, read := hits, int64(0)
	for chunk := range t.scan(rangeOf(agent, chunkRow)) {
		if strings.Contains(fold(chunk.Content), folded) && !slices.ContainsFunc(ranked, func(hit Hit) bool { return hit.ID == chunk.ID }) {
			hits = append(hits, Hit{Row: chunk.toAPI()})
		}
		read += sizeOf(chunk)
		if len(hits) == k || (len(ranked) > 0 && read > maxExtraScan) {
			break
		}
	}
	return hits
}

type queryTerm struct {
	key      []byte
	idf      float64
	maxScore float64 // more than this term and all commoner ones can add to a score
}

// ranking reads the chunks of the rarest term first, and stops once the commoner terms alone could
// not lift a chunk into the top k. So "the" costs next to nothing beside a rare word.
type ranking struct {
	tables
	agent      string
	terms      []queryTerm // rarest first
	meanLength float64
	k          int
	top        []Hit // best first
}

func newRanking(t tables, agent string, words map[string]uint64, k int) *ranking {
	total := t.usage(agent)
	chunks := float64(total.Rows[kindIndex(chunkRow)])
	r := &ranking{tables: t, agent: agent, meanLength: float64(max(total.Terms, 1)) / chunks, k: k}
	for word := range words {
		head := termKey(agent, word)
		if frequency := float64(t.index.count(head)); frequency > 0 {
			r.terms = append(r.terms, queryTerm{key: head, idf: math.Log1p((chunks - frequency + 0.5) / (frequency + 0.5))})
		}
	}
	slices.SortFunc(r.terms, func(a, b queryTerm) int { return cmp.Or(cmp.Compare(b.idf, a.idf), slices.Compare(a.key, b.key)) })
	r.terms = r.terms[:min(len(r.terms), maxQueryTerms)]
	maxScore := 0.0
	for i, term := range slices.Backward(r.terms) {
		maxScore += term.idf * (k1 + 1)
		r.terms[i].maxScore = maxScore
	}
	return r
}

func (r *ranking) best() []Hit {
	for i, term := range r.terms {
		if term.maxScore < r.threshold() {
			break
		}
		for key, posting := range r.index.scan(keyRange{prefix: term.key, backwards: true}) {
			if len(key) > len(term.key) { // not the term's count
				r.consider(lastNumber(key), i, r.weight(term, posting))
			}
		}
	}
	return r.top
}

// threshold is the score that a chunk needs.
func (r *ranking) threshold() float64 {
	if len(r.top) < r.k {
		return 0
	}
	return r.top[r.k-1].Score
}

func (r *ranking) weight(term queryTerm, posting []byte) float64 {
	if posting == nil {
		return 0
	}
	occurrences, length := decodePosting(posting)
	damping := k1 * (1 - lengthNorm + lengthNorm*float64(length)/r.meanLength)
	return term.idf * float64(occurrences) * (k1 + 1) / (float64(occurrences) + damping)
}

// consider completes the score of a chunk that was found under terms[from].
func (r *ranking) consider(id uint64, from int, score float64) {
	for _, term := range r.terms[from+1:] {
		if score+term.maxScore < r.threshold() {
			return
		}
		score += r.weight(term, r.index.get(postingKey(term.key, id)))
	}
	// A chunk that has a rarer term too was considered under that one, with a higher score.
	if r.outranked(id, score) || slices.ContainsFunc(r.top, func(hit Hit) bool { return hit.ID == id }) {
		return
	}
	if chunk, found := r.row(kindKey(r.agent, chunkRow, number(id))); found {
		r.top = append(r.top, Hit{chunk.toAPI(), score})
		slices.SortFunc(r.top, func(a, b Hit) int { return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(b.ID, a.ID)) })
		r.top = r.top[:min(len(r.top), r.k)]
	}
}

func (r *ranking) outranked(id uint64, score float64) bool {
	return score < r.threshold() || (len(r.top) == r.k && score == r.threshold() && id < r.top[r.k-1].ID)
}
