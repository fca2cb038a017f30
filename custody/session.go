package custody

import (
	"cmp"
	"math/bits"
	"net/http"
	"slices"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/secret"
)

// conversationOwner holds the user's own conversations. The dot keeps it from being an agent's id.
const conversationOwner = "gaiad.ask"

// contextBytes is about half of the context window of the models that GAIA uses.
const contextBytes = 64 << 10

// session finds a session by id, whoever owns it.
func (t tables) session(asker, id string) (session row, found bool) {
	if at := t.index.get(key("", sessionTag, sessionHash(asker, id))); at != nil {
		return t.row(at)
	}
	return session, false
}

func (t tables) ownSession(agent, id string) (row, error) {
	session, found := t.session(agent, id)
	if !found {
		return session, fault.New(http.StatusNotFound, "there is no session %.80q", id).Fix("create it with POST /host/v1/sessions")
	}
	if session.Agent != agent {
		return session, fault.New(http.StatusForbidden, "session %.80q belongs to another agent", id)
	}
	return session, nil
}

func transcriptRange(agent, id string) keyRange {
	return keyRange{prefix: kindKey(agent, messageRow, sessionHash(agent, id))}
}

// insertMessage moves its session's next seq on, so that a seq is never used twice.
func (t tables) insertMessage(session, message row) row {
	t.insert(message)
	if message.ID >= session.ID {
		session.ID = message.ID + 1
		t.rows.put(rowKey(session), encodeRow(session))
	}
	return session
}

// CreateSession makes up an id if id is empty. An id that exists is 403, as GAIA has it, even for its owner.
func (s *Store) CreateSession(agent, id string) (string, error) {
	if err := atMost("session_id", id, maxName); err != nil {
		return "", err
	}
	id = cmp.Or(id, secret.Random(16))
	return id, s.write(func(t tables) error {
		if _, taken := t.session(agent, id); taken {
			return fault.New(http.StatusForbidden, "session %.80q already exists", id).Fix("choose another id, or leave it out")
		}
		return t.insertWithinQuota(row{Kind: sessionRow, Agent: agent, Time: now(), Session: id})
	})
}

// Append adds a message to a session and returns its seq, which counts from 0.
func (s *Store) Append(agent, id string, message client.Message) (seq uint64, err error) {
	if err := checkMessage(message); err != nil {
		return 0, err
	}
	err = s.write(func(t tables) error {
		session, err := t.ownSession(agent, id)
		if err != nil {
			return err
		}
		seq = session.ID
		return t.appendTo(session, false, message)
	})
	return seq, err
}

func checkMessage(message client.Message) error {
	return cmp.Or(required("role", message.Role, maxName), atMost("content", message.Content, MaxItem))
}

func (t tables) appendTo(session row, isNew bool, messages ...client.Message) error {
	var rows []row
	if isNew {
		rows = append(rows, session)
	}
	for i, message := range messages {
		rows = append(rows, row{
			Kind: messageRow, Agent: session.Agent, ID: session.ID + uint64(i), Time: now(),
			Session: session.Session, Role: message.Role, Content: message.Content,
		})
	}
	if err := t.checkQuota(session.Agent, 0, rows...); err != nil {
		return err
	}
	for _, r := range rows {
		if r.Kind == sessionRow {
			t.insert(r)
		} else {
			session = t.insertMessage(session, r)
		}
	}
	return nil
}

// Transcript lists a session's messages in order.
func (s *Store) Transcript(agent, id string, page Page) (client.RowPage, error) {
	return s.page(page, func(t tables, p *pager) error {
		if _, err := t.ownSession(agent, id); err != nil {
			return err
		}
		return p.fill(t, nil, transcriptRange(agent, id))
	})
}

// DeleteSession removes a session with its messages. A long one goes in batches, the oldest messages first.
func (s *Store) DeleteSession(agent, id string) error {
	for more := true; more; {
		err := s.writeAlone(s.lifetime, func(t tables) error {
			session, err := t.ownSession(agent, id)
			if err != nil {
				return err
			}
			var batch []row
			batch, more = firstBatch(t.scan(transcriptRange(agent, id)))
			if !more {
				batch = append(batch, session)
			}
			return forEach(s.lifetime, batch, t.remove)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Conversation returns the latest exchanges of one of the user's conversations that fit a model's context, and always
// the last. The oldest are dropped in large steps, since a model reads all of a prompt again whose start has changed.
func (s *Store) Conversation(name string) (client.Conversation, error) {
	latest := client.Conversation{Messages: []client.Message{}}
	if err := required("name", name, maxName); err != nil {
		return latest, err
	}
	err := s.view(func(t tables) error {
		session, _ := t.session(conversationOwner, name)
		latest.Began = session.Time
		over := transcriptRange(conversationOwner, name)
		over.backwards = true
		size, whole := 0, 0 // whole counts the messages back to the question to begin with
		steadiest := 0      // a question stays the first for longer, the more zeros its number ends in
		for r := range t.scan(over) {
			size += len(r.Content) + rowOverhead
			if size > contextBytes && whole > 0 {
				latest.Messages, latest.Partial = latest.Messages[:whole], true
				break
			}
			latest.Messages = append(latest.Messages, client.Message{Role: r.Role, Content: r.Content})
			if zeros := bits.TrailingZeros64(r.ID / 2); r.Role == "user" && zeros >= steadiest {
				whole = len(latest.Messages)
				if size > contextBytes/2 {
					steadiest = zeros
				}
			}
		}
		return nil
	})
	slices.Reverse(latest.Messages)
	return latest, err
}

// AddToConversation appends messages to one of the user's conversations, beginning it if need be.
func (s *Store) AddToConversation(name string, messages []client.Message) error {
	err := required("name", name, maxName)
	for _, message := range messages {
		err = cmp.Or(err, checkMessage(message))
	}
	if err != nil {
		return err
	}
	return s.write(func(t tables) error {
		session, found := t.session(conversationOwner, name)
		if !found {
			session = row{Kind: sessionRow, Agent: conversationOwner, Time: now(), Session: name}
		}
		return t.appendTo(session, !found, messages...)
	})
}
