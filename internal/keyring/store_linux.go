package keyring

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/godbus/dbus/v5"
)

const (
	busName     = "org.freedesktop.secrets"
	servicePath = dbus.ObjectPath("/org/freedesktop/secrets")
	secretAPI   = "org.freedesktop.Secret."
	noObject    = dbus.ObjectPath("/")
)

// secretService is the default collection of the desktop's Secret Service.
type secretService struct {
	bus        *dbus.Conn // closes when the operation's context ends, which ends every call
	session    dbus.ObjectPath
	collection dbus.ObjectPath // noObject until something is first stored
}

// busSecret is a value as it crosses the bus.
type busSecret struct {
	Session     dbus.ObjectPath
	Parameters  []byte
	Value       []byte
	ContentType string
}

// busAddress finds a session bus that exists already. The library's own search would launch one.
func busAddress() (string, error) {
	if address := os.Getenv("DBUS_SESSION_BUS_ADDRESS"); address != "" {
		return address, nil
	}
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		if _, err := os.Stat(filepath.Join(dir, "bus")); err == nil {
			return "unix:path=" + dbus.EscapeBusAddressValue(filepath.Join(dir, "bus")), nil
		}
	}
	return "", errors.New("there is no D-Bus session, and so no Secret Service")
}

func open(ctx context.Context) (items, error) {
	address, err := busAddress()
	if err != nil {
		return nil, err
	}
	bus, err := dbus.Connect(address, dbus.WithContext(ctx))
	if err != nil {
		return nil, fmt.Errorf("cannot reach the D-Bus session: %w", err)
	}
	s := &secretService{bus: bus}
	err = s.call(servicePath, "Service.OpenSession", "plain", dbus.MakeVariant("")).Store(new(dbus.Variant), &s.session)
	if err == nil {
		err = s.call(servicePath, "Service.ReadAlias", "default").Store(&s.collection)
	}
	if err != nil {
		s.close()
		return nil, fmt.Errorf("no Secret Service, such as GNOME Keyring, answers: %w", err)
	}
	return s, nil
}

func (s *secretService) close() { _ = s.bus.Close() }

func (s *secretService) call(object dbus.ObjectPath, method string, args ...any) *dbus.Call {
	return s.bus.Object(busName, object).CallWithContext(s.bus.Context(), secretAPI+method, 0, args...)
}

// find returns the items for name, unlocked. Nobody is asked for a password unless there are some.
func (s *secretService) find(name string) (items []dbus.ObjectPath, err error) {
	if s.collection == noObject {
		return nil, ErrNotFound
	}
	attributes := map[string]string{"service": service, "username": name}
	if err := s.call(s.collection, "Collection.SearchItems", attributes).Store(&items); err != nil {
		return nil, err
	}
	if len(items) > 0 {
		return items, s.unlock(items...)
	}
	if s.hidesItems() {
		return nil, errors.New("it is locked, and shows no items until you unlock it")
	}
	return nil, ErrNotFound
}

// hidesItems reports whether an empty search proves nothing. A locked GNOME Keyring still lists and
// searches its items, but a locked KeePassXC answers as if it had none.
func (s *secretService) hidesItems() bool {
	var (
		locked bool
		items  []dbus.ObjectPath
	)
	collection := s.bus.Object(busName, s.collection)
	if collection.StoreProperty(secretAPI+"Collection.Locked", &locked) != nil || !locked {
		return false
	}
	return collection.StoreProperty(secretAPI+"Collection.Items", &items) != nil || len(items) == 0
}

func (s *secretService) get(name string) (string, error) {
	items, err := s.find(name)
	if err != nil {
		return "", err
	}
	var secret busSecret
	err = s.call(items[0], "Item.GetSecret", s.session).Store(&secret)
	return string(secret.Value), err
}

func (s *secretService) set(name, value string) error {
	if err := s.prepareCollection(); err != nil {
		return err
	}
	secret := busSecret{Session: s.session, Value: []byte(value), ContentType: "text/plain"}
	items, err := s.find(name)
	if !errors.Is(err, ErrNotFound) {
		for _, item := range items { // one with other attributes would not be replaced, and would hide ours
			if err == nil {
				err = s.call(item, "Item.SetSecret", secret).Err
			}
		}
		return err
	}
	properties := map[string]dbus.Variant{
		secretAPI + "Item.Label": dbus.MakeVariant(fmt.Sprintf("Password for '%s' on '%s'", name, service)),
		secretAPI + "Item.Attributes": dbus.MakeVariant(map[string]string{
			"service": service, "username": name, "application": "Python keyring library",
		}),
	}
	var item dbus.ObjectPath
	return s.confirm(s.call(s.collection, "Collection.CreateItem", properties, secret, true), &item)
}

func (s *secretService) remove(name string) error {
	items, err := s.find(name)
	for _, item := range items {
		if err == nil {
			err = s.confirm(s.call(item, "Item.Delete"))
		}
	}
	return err
}

func (s *secretService) prepareCollection() error {
	if s.collection != noObject {
		return s.unlock(s.collection)
	}
	properties := map[string]dbus.Variant{secretAPI + "Collection.Label": dbus.MakeVariant("Default")}
	if err := s.confirm(s.call(servicePath, "Service.CreateCollection", properties, "default"), &s.collection); err != nil {
		return fmt.Errorf("it has no default keyring, and making one failed: %w", err)
	}
	return s.call(servicePath, "Service.ReadAlias", "default").Store(&s.collection)
}

func (s *secretService) unlock(objects ...dbus.ObjectPath) error {
	var unlocked []dbus.ObjectPath
	if err := s.confirm(s.call(servicePath, "Service.Unlock", objects), &unlocked); err != nil {
		return fmt.Errorf("it is locked: %w", err)
	}
	return nil
}

// confirm stores a call's results. The last one names a question for the user, which it waits out.
func (s *secretService) confirm(call *dbus.Call, results ...any) error {
	var prompt dbus.ObjectPath
	if err := call.Store(append(results, &prompt)...); err != nil || prompt == noObject {
		return err
	}
	signals := make(chan *dbus.Signal, 8) // closed with the connection
	s.bus.Signal(signals)
	defer s.bus.RemoveSignal(signals)
	if err := s.bus.AddMatchSignal(dbus.WithMatchObjectPath(prompt), dbus.WithMatchMember("Completed")); err != nil {
		return err
	}
	if err := s.call(prompt, "Prompt.Prompt", "").Err; err != nil {
		return err
	}
	for signal := range signals {
		if signal.Path == prompt && len(signal.Body) > 0 {
			if signal.Body[0] == false {
				return nil
			}
			break
		}
	}
	return errors.New("its request for a password was dismissed, or could not be shown")
}
