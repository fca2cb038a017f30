package connections

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/testkit"
)

func TestASidecarIsNeverWithoutAToken(t *testing.T) {
	for lifetime, refreshes := range map[int]int{3599: 3, 600: 26, 90: 241} {
		inWorld(t, func(w *world) {
			w.lifetime = lifetime
			w.welcome()
			w.staysSupplied(2 * time.Hour)
			if w.refreshes > refreshes {
				t.Errorf("%d refreshes of a %d s token, want at most %d", w.refreshes, lifetime, refreshes)
			}
			w.wantStored(storedConnection(fmt.Sprint("refresh-", w.refreshes), 1))
		})
	}
}

func TestPassingFaultsCostNeitherTheTokenNorTheConnection(t *testing.T) {
	answering := func(status int, body string) func(*world, bool) {
		return func(w *world, on bool) {
			w.fault = nil
			if on {
				w.fault = func() (*http.Response, error) { return answer(status, body) }
			}
		}
	}
	for name, set := range map[string]func(*world, bool){
		"no network": func(w *world, on bool) {
			w.fault = nil
			if on {
				w.fault = func() (*http.Response, error) { return nil, errors.New("no route to host") }
			}
		},
		"a hang": func(w *world, on bool) {
			w.delay = 0
			if on {
				w.delay = time.Hour
			}
		},
		"a captive portal":    answering(200, "<html>refresh-1"),
		"no access token":     answering(200, "{}"),
		"a proxy's 400":       answering(400, "<html>refresh-1 hunter2"),
		"a 503 invalid_grant": answering(503, `{"error": "invalid_grant"}`),
		"an echo":             answering(401, `{"error": "invalid_client", "error_description": "hunter2 refresh-1"}`),
		"a locked store":      func(w *world, on bool) { w.locked = on },
		"a deaf sidecar":      func(w *world, on bool) { w.refusing = on },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.welcome()
				w.pass(49 * time.Minute)
				w.do(func() { set(w, true) })
				w.staysSupplied(8 * time.Minute)
				w.do(func() { set(w, false) })
				w.staysSupplied(10 * time.Minute)
				w.want("access-2")
				w.wantStored(storedConnection("refresh-2", 1))
				log := w.log.String()
				testkit.Equal(w.t, "warnings", strings.Count(log, "connection.failed"), 1)
				for _, secret := range []string{"refresh-", "access-", "hunter2"} {
					testkit.Equal(w.t, "the log has "+secret, strings.Contains(log, secret), false)
				}
			})
		})
	}
}

func TestMicrosoftsInvalidGrant(t *testing.T) {
	// blockedWorld has an hour-old connection, whose renewal Conditional Access has just refused.
	blockedWorld := func(t *testing.T, test func(w *world, tries *int)) {
		inWorld(t, func(w *world) {
			tries := 0
			w.accounts["google"].blocksByPolicy = w.accounts["microsoft_work"].blocksByPolicy
			w.welcome()
			w.do(func() {
				w.fault = func() (*http.Response, error) {
					tries++
					return answer(400, `{"error": "invalid_grant", "error_codes": [53003],
						"error_description": "AADSTS53003: Access has been blocked by Conditional Access policies.\r\nTrace ID: 1"}`)
				}
			})
			w.pass(51 * time.Minute)
			test(w, &tries)
		})
	}
	t.Run("withdraws the token, is reported, and keeps the connection", func(t *testing.T) {
		blockedWorld(t, func(w *world, _ *int) {
			w.want("")
			w.wantStored(storedConnection("refresh-1", 1))
			testkit.Contains(w.t, w.log.String(), "connection.failed", "AADSTS53003", "gaia connectors")
		})
	})
	t.Run("is tried again every five minutes, until the block is lifted", func(t *testing.T) {
		blockedWorld(t, func(w *world, tries *int) {
			w.pass(20 * time.Minute)
			w.do(func() {
				testkit.Equal(w.t, "tries", *tries, 5)
				w.fault = nil
			})
			w.pass(blockedRetry + longestRetry)
			w.want("access-2")
		})
	})
	t.Run("does not delay a new sign-in", func(t *testing.T) {
		blockedWorld(t, func(w *world, _ *int) {
			w.do(func() { w.fault, w.refreshes, w.stored["google:default"] = nil, 7, storedConnection("refresh-7", 2) })
			w.pass(longestRetry + grantsEvery)
			w.want("access-8")
		})
	})
}

func TestChangesReachTheSidecarPromptly(t *testing.T) {
	inWorld(t, func(w *world) {
		w.welcome()
		for _, step := range []struct {
			change func()
			within time.Duration
			want   string
		}{
			{func() { w.grant() }, grantsEvery, ""},
			{func() { w.grant(googleMail...) }, grantsEvery, "access-1"},
			{func() { w.grant(googleMail[0]) }, grantsEvery, ""},
			{func() { w.grant(googleMail...) }, grantsEvery, "access-1"},
			{func() { testkit.WriteFile(t, w.grantFile.path, "{") }, time.Minute, "access-1"},
			{func() { w.grant(googleMail...) }, time.Minute, "access-1"},
			{func() { delete(w.stored, "google:default") }, storeEvery + grantsEvery, ""},
			{func() { w.stored["google:default"] = storedConnection("refresh-1", 2) }, storeEvery + grantsEvery, "access-2"},
			{func() { w.stored["google:default"] = storedConnection("refresh-2", 3) }, storeEvery + grantsEvery, "access-3"},
			{func() { w.locked = true }, 10 * time.Minute, "access-3"},
			{func() { w.refusing = true; w.grant() }, time.Minute, "access-3"},
			{func() { w.refusing = false }, longestRetry + grantsEvery, ""},
		} {
			w.do(step.change)
			w.pass(step.within)
			w.want(step.want)
		}
	})
}

func TestAWithdrawalLastsOneInterval(t *testing.T) {
	inWorld(t, func(w *world) {
		w.welcome()
		_, err := w.Withdraw(w.t.Context(), email, "google")
		testkit.Check(t, err)
		w.pass(defaultResend - time.Second)
		w.want("")
		w.pass(time.Second + grantsEvery)
		w.want("access-1")

		w.do(func() { w.holds, w.refusing = delivery{}, true })
		_, err = w.Forward(w.t.Context(), email, "google")
		testkit.Equal(t, "the status of a refused sending", fault.Status(err), 502)
		w.do(func() { w.refusing = false })
		w.pass(defaultResend + time.Minute)
		w.want("access-1")
	})
}

func TestARotatedTokenIsNotLost(t *testing.T) {
	t.Run("to a store that refuses it", func(t *testing.T) {
		inWorld(t, func(w *world) {
			w.readOnly = true
			w.welcome()
			w.staysSupplied(time.Hour)
			testkit.Equal(t, "warnings", strings.Count(w.log.String(), "connection.unsaved"), 1)
			w.do(func() { w.readOnly = false })
			w.pass(longestStoreRetry + time.Minute)
			w.wantStored(storedConnection("refresh-2", 1))
		})
	})
	t.Run("to a caller that leaves", func(t *testing.T) {
		inWorld(t, func(w *world) {
			w.delay = 2 * time.Second
			ctx, cancel := context.WithTimeout(w.t.Context(), time.Second)
			defer cancel()
			w.Welcome(ctx, email)
			w.wantStored(storedConnection("refresh-1", 1))
		})
	})
}

func TestWhatTheUserDidDuringARefreshStands(t *testing.T) {
	for _, refreshToken := range []string{"refresh-0", "revoked"} {
		for _, meanwhile := range []string{"", storedConnection("anew", 2)} {
			inWorld(t, func(w *world) {
				w.delay, w.stored["google:default"] = time.Second, storedConnection(refreshToken, 1)
				time.AfterFunc(time.Second/2, func() {
					w.do(func() {
						delete(w.stored, "google:default")
						if meanwhile != "" {
							w.stored["google:default"] = meanwhile
						}
					})
				})
				w.welcome()
				w.wantStored(meanwhile)
			})
		}
	}
}

func TestAnUnfitConnectionIsReportedAndKept(t *testing.T) {
	good := storedConnection("refresh-0", 1)
	for connection, says := range map[string]string{
		"not JSON": "damaged",
		strings.Replace(good, "cbf43926", "00000000", 1):     "another OAuth client",
		strings.Replace(good, "{", `{"tenant":"other",`, 1):  `tenant "other"`,
		strings.Replace(good, "gmail.send", "gmail.none", 1): "gmail.send",
	} {
		inWorld(t, func(w *world) {
			w.stored["google:default"] = connection
			_, err := w.Forward(w.t.Context(), email, "google")
			testkit.ErrorContains(t, err, says, "gaia connectors")
			testkit.Equal(t, "refreshes", w.refreshes, 0)
			w.wantStored(connection)
		})
	}
}

func TestCallersShareOneRefresh(t *testing.T) {
	inWorld(t, func(w *world) {
		w.delay = time.Second
		var callers sync.WaitGroup
		for i := range 20 {
			spawn := email
			spawn.Token = fmt.Sprint(i)
			callers.Go(func() { w.Welcome(w.t.Context(), spawn) })
		}
		callers.Wait()
		w.want("access-1")
	})
}

func TestNoWorkWithoutASidecarOrAGrant(t *testing.T) {
	inWorld(t, func(w *world) {
		w.pass(time.Hour)
		w.grant()
		w.welcome()
		w.pass(time.Hour)
		testkit.Equal(t, "reads of the store", w.reads, 0)
		w.do(func() { w.gone = true })
		w.grant(googleMail...)
		w.pass(time.Hour)
		testkit.Equal(t, "reads of the store", w.reads, 0)
		testkit.Equal(t, "feeds", len(w.feeds), 0)
	})
}

func TestSettingsAreChecked(t *testing.T) {
	for variable, values := range map[string][]string{
		"GAIAD_GOOGLE_TOKEN_URL":               {"http://tokens.invalid/", "http://127.0.0.1.invalid/", "ftp://127.0.0.1/", "127.0.0.1:80", "https://"},
		"GAIA_DAEMON_FORWARD_REFRESH_INTERVAL": {"0", "-1", "soon", "nan", "inf"},
	} {
		for _, value := range values {
			t.Setenv(variable, value)
			_, err := New(Options{})
			testkit.ErrorContains(t, err, variable)
		}
		t.Setenv(variable, "")
	}
}
