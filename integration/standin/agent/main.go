// Command agent stands in for a GAIA sidecar. It serves the agent contract, and misbehaves on request.
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"gaiad/integration/standin/agent/script"
)

func main() {
	if slices.Contains(os.Args, lingerFlag) {
		linger()
	}
	id, token := identity()
	behaviour := readBehaviour()
	if slices.Contains(os.Args, "--version") {
		fmt.Println(behaviour.PrintsVersion)
		return
	}
	behaviour.Service = cmp.Or(behaviour.Service, "gaia-agent-"+id)
	if behaviour.ExitAtStart != "" && (behaviour.ExitTimes == 0 || countStart() <= behaviour.ExitTimes) {
		fmt.Println(behaviour.ExitAtStart, token)
		os.Exit(1)
	}
	if behaviour.IgnoreStop {
		signal.Ignore(syscall.SIGTERM)
	}
	address := argument("--host") + ":" + argument("--port")
	fmt.Println("serving on", address)
	if behaviour.NeverListens {
		time.Sleep(time.Hour)
	}
	log.Fatal(http.ListenAndServe(address, newAgent(behaviour, token)))
}

func argument(name string) string { return os.Args[slices.Index(os.Args, name)+1] }

func identity() (id, token string) {
	variable := regexp.MustCompile(`^GAIA_(\w+)_SIDECAR_TOKEN(_FILE)?=(.*)`)
	for _, entry := range os.Environ() {
		if match := variable.FindStringSubmatch(entry); match != nil {
			token = match[3]
			if match[2] != "" {
				content, _ := os.ReadFile(token)
				token = string(content)
			}
			return strings.ToLower(strings.ReplaceAll(match[1], "_", "-")), token
		}
	}
	return "", ""
}

func readBehaviour() (behaviour script.Behaviour) {
	self, _ := os.Executable()
	text, err := os.ReadFile(self + ".json")
	if file, openErr := os.Open(self); err != nil && openErr == nil {
		defer file.Close()
		info, _ := file.Stat()
		tail := make([]byte, 1024)
		_, _ = file.ReadAt(tail, info.Size()-int64(len(tail)))
		_, text, _ = bytes.Cut(tail, []byte(script.Marker))
	}
	_ = json.Unmarshal(text, &behaviour) // there may be none
	return behaviour
}

// countStart returns how many times this executable has started, this time included.
func countStart() int {
	self, _ := os.Executable()
	earlier, _ := os.ReadFile(self + ".starts")
	_ = os.WriteFile(self+".starts", append(earlier, '.'), 0o600)
	return len(earlier) + 1
}
