package models

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

func TestTheSlotAsGAIAsClientUsesIt(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	email := s.InstallAgent("email")
	record := s.Start()
	asEmail := func(path, body string) harness.Reply {
		return harness.Send(t, harness.NewRequest(t, http.MethodPost, record.URL()+path, email.Ensure().Token, body))
	}
	s.Call(http.MethodGet, "/host/v1/models/queue", "").Want(200).
		WantFields("active", "null", "loaded_model", "null", "waiting", "[]", "last_activity_s_ago", "null")
	s.Call(http.MethodPost, harness.LeasePath, `{"stream":true}`).Want(422, `{"detail":"`)

	held := asEmail(harness.LeasePath, `{"model":"tiny"}`).Want(200).WantFields(
		"holder", `"email"`, "priority", `"background"`, "waited", "false", "switching", "false", "renewable", "false", "renew_interval_s", "")
	id := strings.Trim(held.Field("lease_id"), `"`)
	s.Call(http.MethodPost, harness.LeasePath, `{"model":"m","timeout":0}`).Want(504, "position 1 of 1", "email", "tiny")
	testkit.Contains(t, s.QueueFor(`{"model":"m","timeout":0,"stream":true}`).Until("event"), `"error"`, `"status":504`)
	s.Call(http.MethodPost, harness.LeasePath+"/"+id+"/release", "").Want(409) // not the host's lease
	asEmail(harness.LeasePath+"/"+id+"/renew", "").Want(200, "expires_in_s")

	leaver := s.QueueFor(`{"model":"left","priority":1,"stream":true}`)
	leaver.Until(`"position":1`)
	waiter := s.QueueFor(`{"model":"big","priority":"interactive","stream":true,"renewable":true,"max_hold_s":3068}`)
	harness.Reply{T: t, Body: waiter.Until("event")}.WantFields(
		"event", `"queued"`, "position", "2", "queue_length", "2", "model", `"big"`, "holder", `"email"`, "holder_model", `"tiny"`)
	testkit.Check(t, leaver.Body.Close())
	waiter.Until(`"position":1`)
	listing := s.Call(http.MethodGet, "/host/v1/models/queue", "").Want(200, `"model":"big"`)
	testkit.Equal(t, "the lease id is listed", strings.Contains(listing.Body, id), false)

	asEmail(harness.LeasePath+"/"+id+"/release", "").Want(200).WantFields("state", `"released"`)
	asEmail(harness.LeasePath+"/"+id+"/release", "").Want(409)
	granted := harness.Reply{T: t, Body: waiter.Until(`"granted"`)}.WantFields(
		"waited", "true", "switching", "true", "max_hold_s", "3068", "heartbeat_ttl_s", "60", "renew_interval_s", "15")
	testkit.Check(t, waiter.Body.Close()) // which must not release it
	s.Call(http.MethodPost, harness.LeasePath+"/"+strings.Trim(granted.Field("lease_id"), `"`)+"/renew", "").Want(200).WantFields("expires_in_s", "60")
}

func TestALeaseRequestWhoseSocketClosesAtOnceIsNotKept(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	record := s.Start()
	for i := range 25 {
		conn, err := net.Dial("tcp", loopback.Address(record.Port))
		testkit.Check(t, err)
		body := fmt.Sprintf(`{"model":"m","stream":%t}`, i%2 == 0)
		began := time.Now()
		fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", harness.LeasePath, record.Token, len(body), body)
		testkit.Check(t, conn.(*net.TCPConn).CloseWrite()) // as a close does, but the reply can still be read
		prompt := time.Since(began) < time.Millisecond     // a busy machine can hold up this test
		reply, _ := io.ReadAll(conn)
		testkit.Check(t, conn.Close())
		if _, id, granted := strings.Cut(string(reply), `"lease_id":"`); granted {
			testkit.Equal(t, "granted, though the close came at once", prompt, false)
			s.Call(http.MethodPost, harness.LeasePath+"/"+id[:strings.IndexByte(id, '"')]+"/release", "").Want(200)
		}
	}
	testkit.Equal(t, "holders", len(s.SlotQueue().Holders), 0)
}

func TestAHoldersDeathFreesTheSlot(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Start()
	holder := s.Begin(s.CommandOf(harness.Standin(t, "agent"), "--linger")).Process
	s.TakeSlot(`{"model":"m","name":"indexer","pid":` + strconv.Itoa(holder.PID) + `}`)
	testkit.Equal(t, "the holder", s.SlotQueue().Active.SlotUser, client.SlotUser{Model: "m", Holder: "host", Name: "indexer", PID: holder.PID, Priority: client.Background})
	waiter := s.QueueFor(`{"model":"m","stream":true}`)
	waiter.Until("indexer")
	s.Kill(holder.PID)
	waiter.Until(`"granted"`)
}

func TestStatusAnswersUnderAThousandWaitersAndAThousandStreams(t *testing.T) {
	testkit.Slow(t)
	s := harness.NewScratchOf(t, harness.ReleaseProgram(t))
	gaia := s.InstallAgent("gaia")
	s.Start()
	gaia.Ensure()
	release := s.TakeSlot(`{"model":"m"}`)
	var streams []*harness.EventStream
	for i := range 1000 {
		s.QueueFor(fmt.Sprintf(`{"model":"m%d","stream":true}`, i%7)).Until(`"queued"`)
		streams = append(streams, gaia.Query(agentscript.Hold))
	}
	testkit.Contains(t, s.Must("status", "--json"), `"relayed_turns": 1000`) // through the probe, with its 1.5 s limit
	testkit.Equal(t, "waiters", len(s.SlotQueue().Waiting), 1000)
	release()
	testkit.Equal(t, "waiters after a release", len(s.SlotQueue().Waiting), 999)
	gaia.Call(http.MethodPost, "/release", "").Want(200)
	for _, stream := range streams {
		testkit.Equal(t, "an answer", stream.Last().Type, "final")
	}
}

func TestNearTheLimitOnOpenFilesStreamsAreRefusedAndStatusStillAnswers(t *testing.T) {
	t.Parallel()
	harness.OnlyOn(t, "it uses prlimit", "linux")
	s := harness.NewScratch(t)
	gaia := s.InstallAgent("gaia")
	s.Begin(s.CommandOf(harness.NeedTool(t, "prlimit", "install util-linux"), "--nofile=200", s.Program, "start")).Wait()
	gaia.Ensure()
	for i := 0; ; i++ {
		response := harness.Open(t, s.Request(http.MethodPost, "/v1/gaia/query", harness.QueryBody(agentscript.Hold, strconv.Itoa(i))))
		if response.StatusCode != 200 {
			testkit.Equal(t, "the refusal", response.StatusCode, 429)
			break
		}
	}
	s.Must("status")
}

func TestAHugeBodyAndASlowReaderCostNoMemory(t *testing.T) {
	testkit.Slow(t)
	testkit.NotUnderWine(t, "a gaiad process starts at about the limit there")
	t.Parallel()
	s := harness.NewScratchOf(t, harness.ReleaseProgram(t))
	gaia := s.InstallAgent("gaia")
	daemon := s.Process(s.Start().PID)
	gaia.Ensure()
	const size = 300 << 20
	request := s.Request(http.MethodPut, "/v1/gaia/mirror", "")
	request.Body, request.ContentLength = io.NopCloser(io.LimitReader(harness.Zeros{}, size)), size
	body := harness.Open(t, request).Body
	for range size / (10 << 20) {
		_, err := io.CopyN(io.Discard, body, 10<<20)
		testkit.Check(t, err)
		s.Must("status") // meanwhile nobody reads, and the upload would run ahead if it could
		if memory, _ := daemon.Memory(); memory > 50<<20 {
			t.Fatalf("the daemon has grown to %d MiB", memory>>20)
		}
	}
}

func TestLimitsRefuseClearly(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	record := s.Start()
	s.Call(http.MethodPost, harness.LeasePath, `{"model":"m","x":`+strings.Repeat("[", 65)+strings.Repeat("]", 65)+`}`).Want(422, "64 levels")
	raw := func(head string) string {
		conn, err := net.Dial("tcp", loopback.Address(record.Port))
		testkit.Check(t, err)
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(testkit.Patience))
		fmt.Fprint(conn, "POST "+harness.LeasePath+" HTTP/1.1\r\nHost: localhost\r\n"+head)
		status, _ := bufio.NewReader(conn).ReadString('\n')
		return status
	}
	testkit.Contains(t, raw("Authorization: Bearer "+record.Token+"\r\nContent-Length: 2000000\r\n\r\n"), "413")
	testkit.Contains(t, raw("Content-Length: 2000000\r\n\r\n"), "401") // with no wait for the body
	testkit.Contains(t, raw("X-Long: "+strings.Repeat("x", 80<<10)+"\r\n\r\n"), "431")
}
