package integration

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"gaiad/client"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

const leasePath = "/host/v1/models/lease"

// queueFor asks for the slot in the streaming form, and checks the framing that GAIA's Python client needs.
func (s *scratch) queueFor(body string) *eventStream {
	s.t.Helper()
	response := open(s.t, s.request(http.MethodPost, leasePath, body))
	testkit.Equal(s.t, "the framing", fmt.Sprint(response.StatusCode, response.TransferEncoding, response.Close, response.Header["Content-Type"]),
		"200 [chunked] false [application/x-ndjson]")
	return &eventStream{t: s.t, body: response.Body, lines: bufio.NewReader(response.Body)}
}

// takeSlot holds the slot as the host, and returns the way to release it.
func (s *scratch) takeSlot(body string) (release func()) {
	s.t.Helper()
	grant := parse[client.Grant](s.t, s.call(http.MethodPost, leasePath, body).want(200).body)
	return func() { s.call(http.MethodPost, leasePath+"/"+grant.LeaseID+"/release", "").want(200) }
}

func (s *scratch) slotQueue() client.Queue {
	s.t.Helper()
	queue, err := s.client().Queue(context.Background())
	testkit.Check(s.t, err)
	return queue
}

func TestTheSlotAsGAIAsClientUsesIt(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	email := s.installAgent("email")
	record := s.start()
	asEmail := func(path, body string) reply {
		return send(t, newRequest(t, http.MethodPost, record.URL()+path, email.ensure().Token, body))
	}
	s.call(http.MethodGet, "/host/v1/models/queue", "").want(200).
		wantFields("active", "null", "loaded_model", "null", "waiting", "[]", "last_activity_s_ago", "null")
	s.call(http.MethodPost, leasePath, `{"stream":true}`).want(422, `{"detail":"`)

	held := asEmail(leasePath, `{"model":"tiny"}`).want(200).wantFields(
		"holder", `"email"`, "priority", `"background"`, "waited", "false", "switching", "false", "renewable", "false", "renew_interval_s", "")
	id := strings.Trim(held.field("lease_id"), `"`)
	s.call(http.MethodPost, leasePath, `{"model":"m","timeout":0}`).want(504, "position 1 of 1", "email", "tiny")
	testkit.Contains(t, s.queueFor(`{"model":"m","timeout":0,"stream":true}`).until("event"), `"error"`, `"status":504`)
	s.call(http.MethodPost, leasePath+"/"+id+"/release", "").want(409) // not the host's lease
	asEmail(leasePath+"/"+id+"/renew", "").want(200, "expires_in_s")

	leaver := s.queueFor(`{"model":"left","priority":1,"stream":true}`)
	leaver.until(`"position":1`)
	waiter := s.queueFor(`{"model":"big","priority":"interactive","stream":true,"renewable":true,"max_hold_s":3068}`)
	reply{t: t, body: waiter.until("event")}.wantFields(
		"event", `"queued"`, "position", "2", "queue_length", "2", "model", `"big"`, "holder", `"email"`, "holder_model", `"tiny"`)
	testkit.Check(t, leaver.body.Close())
	waiter.until(`"position":1`)
	listing := s.call(http.MethodGet, "/host/v1/models/queue", "").want(200, `"model":"big"`)
	testkit.Equal(t, "the lease id is listed", strings.Contains(listing.body, id), false)

	asEmail(leasePath+"/"+id+"/release", "").want(200).wantFields("state", `"released"`)
	asEmail(leasePath+"/"+id+"/release", "").want(409)
	granted := reply{t: t, body: waiter.until(`"granted"`)}.wantFields(
		"waited", "true", "switching", "true", "max_hold_s", "3068", "heartbeat_ttl_s", "60", "renew_interval_s", "15")
	testkit.Check(t, waiter.body.Close()) // which must not release it
	s.call(http.MethodPost, leasePath+"/"+strings.Trim(granted.field("lease_id"), `"`)+"/renew", "").want(200).wantFields("expires_in_s", "60")
}

func TestAHoldersDeathFreesTheSlot(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.start()
	holder := s.begin(s.commandOf(standin(t, "agent"), "--linger")).process
	s.takeSlot(`{"model":"m","name":"indexer","pid":` + strconv.Itoa(holder.PID) + `}`)
	testkit.Equal(t, "the holder", s.slotQueue().Active.SlotUser, client.SlotUser{Model: "m", Holder: "host", Name: "indexer", PID: holder.PID, Priority: client.Background})
	waiter := s.queueFor(`{"model":"m","stream":true}`)
	waiter.until("indexer")
	s.kill(holder.PID)
	waiter.until(`"granted"`)
}

func TestStatusAnswersUnderAThousandWaitersAndAThousandStreams(t *testing.T) {
	s := newScratchOf(t, releaseProgram(t))
	gaia := s.installAgent("gaia")
	s.start()
	gaia.ensure()
	release := s.takeSlot(`{"model":"m"}`)
	var streams []*eventStream
	for i := range 1000 {
		s.queueFor(fmt.Sprintf(`{"model":"m%d","stream":true}`, i%7)).until(`"queued"`)
		streams = append(streams, gaia.query(agentscript.Hold))
	}
	testkit.Contains(t, s.must("status", "--json"), `"relayed_turns": 1000`) // through the probe, with its 1.5 s limit
	testkit.Equal(t, "waiters", len(s.slotQueue().Waiting), 1000)
	release()
	testkit.Equal(t, "waiters after a release", len(s.slotQueue().Waiting), 999)
	gaia.call(http.MethodPost, "/release", "").want(200)
	for _, stream := range streams {
		testkit.Equal(t, "an answer", stream.last().Type, "final")
	}
}

func TestNearTheLimitOnOpenFilesStreamsAreRefusedAndStatusStillAnswers(t *testing.T) {
	t.Parallel()
	onlyOn(t, "it uses prlimit", "linux")
	s := newScratch(t)
	gaia := s.installAgent("gaia")
	s.begin(s.commandOf(needTool(t, "prlimit", "install util-linux"), "--nofile=200", s.program, "start")).wait()
	gaia.ensure()
	for i := 0; ; i++ {
		response := open(t, s.request(http.MethodPost, "/v1/gaia/query", queryBody(agentscript.Hold, strconv.Itoa(i))))
		if response.StatusCode != 200 {
			testkit.Equal(t, "the refusal", response.StatusCode, 429)
			break
		}
	}
	s.must("status")
}

type zeros struct{}

func (zeros) Read(buffer []byte) (int, error) { clear(buffer); return len(buffer), nil }

func TestAHugeBodyAndASlowReaderCostNoMemory(t *testing.T) {
	t.Parallel()
	s := newScratchOf(t, releaseProgram(t))
	gaia := s.installAgent("gaia")
	daemon := s.process(s.start().PID)
	gaia.ensure()
	const size = 300 << 20
	request := s.request(http.MethodPut, "/v1/gaia/mirror", "")
	request.Body, request.ContentLength = io.NopCloser(io.LimitReader(zeros{}, size)), size
	body := open(t, request).Body
	for range size / (10 << 20) {
		_, err := io.CopyN(io.Discard, body, 10<<20)
		testkit.Check(t, err)
		s.must("status") // meanwhile nobody reads, and the upload would run ahead if it could
		if memory, _ := daemon.Memory(); memory > 40<<20 {
			t.Fatalf("the daemon has grown to %d MiB", memory>>20)
		}
	}
}

func TestLimitsRefuseClearly(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	record := s.start()
	s.call(http.MethodPost, leasePath, `{"model":"m","x":`+strings.Repeat("[", 65)+strings.Repeat("]", 65)+`}`).want(422, "64 levels")
	raw := func(head string) string {
		conn, err := net.Dial("tcp", loopback.Address(record.Port))
		testkit.Check(t, err)
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(testkit.Patience))
		fmt.Fprint(conn, "POST "+leasePath+" HTTP/1.1\r\nHost: localhost\r\n"+head)
		status, _ := bufio.NewReader(conn).ReadString('\n')
		return status
	}
	testkit.Contains(t, raw("Authorization: Bearer "+record.Token+"\r\nContent-Length: 2000000\r\n\r\n"), "413")
	testkit.Contains(t, raw("Content-Length: 2000000\r\n\r\n"), "401") // with no wait for the body
	testkit.Contains(t, raw("X-Long: "+strings.Repeat("x", 80<<10)+"\r\n\r\n"), "431")
}
