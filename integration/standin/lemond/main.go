// Command lemond stands in for Lemonade's server, and behaves as recordings of the real one do.
// Named lemonade it is that server's command line; named llama-server, the process of a loaded model.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"gaiad/integration/standin/lemond/script"
)

func main() {
	run := serve
	switch strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe") {
	case "lemonade":
		run = commandLine
	case "llama-server":
		run = beModel
	}
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func serve(args []string) error {
	var folders []string
	for len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		folders, args = append(folders, args[0]), args[1:]
	}
	flags := flag.NewFlagSet("lemond", flag.ExitOnError)
	port := flags.Int("port", 0, "")
	flags.String("host", "localhost", "")
	flags.Bool("no-broadcast", false, "")
	_ = flags.Parse(args) // exits on an error
	if len(folders) == 0 || *port == 0 {
		return errors.New("the stand-in needs a cache folder and --port, so that it touches no default")
	}
	if err := errors.Join(checkEnvironment(), os.MkdirAll(folders[0], 0o700)); err != nil {
		return err
	}
	setAsideBadConfig(filepath.Join(folders[len(folders)-1], "config.json"))

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
	s := newServer(folders[0])
	s.config = folders[len(folders)-1]
	s.record(script.Started, strings.Join(os.Args, " "))
	go s.obey(signals)
	s.pause(400 * time.Millisecond)
	s.hold(nil, script.Start)
	behaviour := s.behaviour()
	if behaviour.ExitAtStart != "" {
		return errors.New(behaviour.ExitAtStart)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(*port)))
	if err != nil || s.count(script.Started) <= behaviour.LosePorts {
		return fmt.Errorf("port %d is already in use", *port)
	}
	fmt.Println("Server is listening on port", *port)
	go func() {
		<-s.closing
		_ = listener.Close()
	}()
	_ = s.httpServer().Serve(listener)
	select {} // a closed port does not mean that it has exited
}

func checkEnvironment() error {
	if runtime.GOOS == "windows" {
		return nil
	}
	if os.Getenv("HOME") == "" && (os.Getenv("XDG_CACHE_HOME") == "" || os.Getenv("XDG_CONFIG_HOME") == "") {
		return errors.New("HOME is not set")
	}
	if runtime.GOOS != "linux" {
		return nil
	}
	for _, name := range []string{"XDG_RUNTIME_DIR", "RUNTIME_DIRECTORY"} {
		if folder := os.Getenv(name); folder != "" && os.WriteFile(filepath.Join(folder, "lemonade-server.log"), nil, 0o600) == nil {
			return nil
		}
	}
	return errors.New("unable to resolve a writable runtime directory from XDG_RUNTIME_DIR or RUNTIME_DIRECTORY")
}

func setAsideBadConfig(path string) {
	if text, err := os.ReadFile(path); err == nil && !json.Valid(text) {
		_ = os.Rename(path, path+".corrupted")
	}
}

// obey acts on SIGTERM. Like the real server, it hangs with its port closed if a plain request is running.
func (s *server) obey(signals <-chan os.Signal) {
	for range signals {
		s.record(script.Signalled, "")
		if s.behaviour().IgnoreStop {
			continue
		}
		s.closePort()
		if s.plainRequests.Load() == 0 {
			s.exit(3 * time.Second)
		}
	}
}

func (s *server) exit(after time.Duration) {
	for _, m := range s.running() {
		m.stopped.Store(true)
		m.kill()
	}
	s.pause(after)
	os.Exit(0)
}
