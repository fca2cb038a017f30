//go:build real

package real

import (
	"math"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// question is one that even a model of this size answers rightly.
const (
	question = "What is the capital of France?"
	answer   = "Paris"
)

func TestAskGetsTheTrainedModelsAnswer(t *testing.T) {
	isolated(t, func(s *harness.Scratch) {
		initTrained(s)
		testkit.Contains(t, s.Must("ask", question), answer)
		s.Must("lemonade", "stop")
		testkit.Contains(t, s.Must("ask", question), answer)
		s.Must("restart")
		testkit.Contains(t, s.Must("ask", question), answer)
	})
}

func TestTheTrainedEmbedderPutsLikeSentencesTogether(t *testing.T) {
	isolated(t, func(s *harness.Scratch) {
		initTrained(s)
		app := s.EnableOpenAI()
		body := `{"model":"` + embedder + `","input":` +
			`["A puppy is playing outside.","The young dog runs in the garden.","Interest rates rose in May."]}`
		reply := harness.Send(t, harness.NewRequest(t, "POST", app.URL+"/v1/embeddings", app.Key, body)).Want(200)
		data := harness.Parse[[]struct{ Embedding []float64 }](t, reply.Field("data"))
		like, unlike := cosine(data[0].Embedding, data[1].Embedding), cosine(data[0].Embedding, data[2].Embedding)
		t.Logf("similarity: %.2f for like sentences, %.2f for unlike", like, unlike)
		testkit.Equal(t, "like sentences are clearly nearer", like > unlike+0.3, true)
	})
}

func cosine(a, b []float64) float64 {
	var ab, aa, bb float64
	for i := range a {
		ab, aa, bb = ab+a[i]*b[i], aa+a[i]*a[i], bb+b[i]*b[i]
	}
	return ab / math.Sqrt(aa*bb)
}
