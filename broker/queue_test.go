package broker

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/internal/testkit"
)

var arrivals uint64

func queued(q *queue, name, model string, priority client.Priority, at time.Time) *waiter {
	w := &waiter{Request: Request{Name: name, Model: model, Priority: priority}}
	arrivals++
	w.arrival, w.joined = arrivals, at
	q.push(w, at)
	return w
}

func TestOrderIsAgeThenPriorityThenLoadedModelThenArrival(t *testing.T) {
	start := time.Now()
	q := &queue{loaded: "loaded"}
	queued(q, "aged", "other", client.Background, start)
	now := start.Add(600 * time.Second)
	queued(q, "background", "other", client.Background, now)
	queued(q, "background loaded", "loaded", client.Background, now)
	queued(q, "chat 1", "other", client.Interactive, now)
	queued(q, "chat 2", "other", client.Interactive, now)
	queued(q, "chat loaded", "loaded", client.Interactive, now)

	var names []string
	for _, w := range q.ranked(now) {
		names = append(names, w.Name)
	}
	testkit.Equal(t, "order", fmt.Sprint(names), "[aged chat loaded chat 1 chat 2 background loaded background]")
}

func TestABackgroundRequestAgesAtTenMinutesExactly(t *testing.T) {
	start, q := time.Now(), &queue{}
	background := queued(q, "", "m", client.Background, start)
	chat := queued(q, "", "m", client.Interactive, start)
	testkit.Equal(t, "first just before", q.next(start.Add(600*time.Second-1)), chat)
	testkit.Equal(t, "first at the limit", q.next(start.Add(600*time.Second)), background)
}

func TestASteadyRunForTheLoadedModelStarvesNobody(t *testing.T) {
	now, q := time.Now(), &queue{loaded: "loaded"}
	other := queued(q, "", "other", client.Interactive, now)
	for passed := range 100 {
		queued(q, "", "loaded", client.Interactive, now)
		next := q.next(now)
		if next == other {
			testkit.Equal(t, "requests that went first", passed, 8)
			return
		}
		q.grant(next)
	}
	t.Fatal("the other model never got a turn")
}

// TestRandomTraffic compares the queue with a plain sort, and bounds every wait.
func TestRandomTraffic(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		now, q := time.Now(), &queue{}
		var waiting []*waiter
		budget := map[*waiter]int{} // grants that may still go before each aged waiter
		for range 300 {
			now = now.Add(time.Duration(random.IntN(40)) * time.Second)
			switch move := random.IntN(10); {
			case move < 5 || len(waiting) == 0:
				priority := []client.Priority{client.Interactive, client.Background}[random.IntN(2)]
				w := queued(q, "", fmt.Sprint(random.IntN(3)), priority, now)
				waiting = append(waiting, w)
				counted := w.position
				if want := slices.Index(q.ranked(now), w) + 1; counted != want {
					t.Fatalf("seed %d: a newcomer was told position %d, and is at %d", seed, counted, want)
				}
			case move == 5:
				i := random.IntN(len(waiting))
				q.remove(waiting[i])
				waiting = slices.Delete(waiting, i, i+1)
			default:
				next := q.next(now)
				if want := sorted(q, waiting, now); next != want[0] || !slices.Equal(q.ranked(now), want) {
					t.Fatalf("seed %d: the queue disagrees with the sort", seed)
				}
				spendBudgets(t, budget, waiting, next, now)
				q.grant(next)
				waiting = slices.DeleteFunc(waiting, func(w *waiter) bool { return w == next })
			}
		}
	}
}

// spendBudgets holds the bound: once a request has aged, only those that came before it go first.
func spendBudgets(t *testing.T, budget map[*waiter]int, byArrival []*waiter, next *waiter, now time.Time) {
	for ahead, w := range byArrival {
		if _, counted := budget[w]; !counted && now.Sub(w.joined) >= ageLimit {
			budget[w] = ahead
		}
		if left, aged := budget[w]; aged && w != next {
			budget[w] = left - 1
			if left == 0 {
				t.Fatal("an aged request was overtaken")
			}
		}
	}
}

func sorted(q *queue, waiting []*waiter, now time.Time) []*waiter {
	rank := func(w *waiter) int {
		if now.Sub(w.joined) >= ageLimit {
			return 0
		}
		rank := map[client.Priority]int{client.Interactive: 2, client.Background: 4}[w.Priority]
		if w.Model == q.loaded && q.classOf(w).overtakes < maxOvertakes {
			rank--
		}
		return rank
	}
	return slices.SortedStableFunc(slices.Values(waiting), func(a, b *waiter) int { return cmp.Compare(rank(a), rank(b)) })
}
