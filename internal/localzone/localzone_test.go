package localzone

import (
	"runtime"
	"testing"
	"time"
	_ "time/tzdata"

	"gaiad/internal/testkit"
)

func TestLoad(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows takes no notice of TZ")
	}
	const berlin = "UTC+01:00 in January and UTC+02:00 in July"
	for tz, want := range map[string]string{
		"JST-9": "UTC+09:00", ":Asia/Tokyo": "UTC+09:00", "<+0545>-5:45": "UTC+05:45", "UTC": "UTC+00:00", "UTC0": "UTC+00:00",
		"Europe/Berlin": berlin, "CET-1CEST,M3.5.0,M10.5.0/3": berlin,
	} {
		t.Run("understands "+tz, func(t *testing.T) {
			t.Setenv("TZ", tz)
			zone, err := Load()
			testkit.Check(t, err)
			testkit.Equal(t, "the zone", Describe(zone, time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)), want)
		})
	}
	for _, tz := range []string{"Asia/Tokio", "JST", "/no/such/file", "CET-1CEST,soon"} {
		t.Run("refuses "+tz, func(t *testing.T) {
			t.Setenv("TZ", tz)
			_, err := Load()
			testkit.ErrorContains(t, err, tz)
		})
	}
}

func TestApplyMakesARuleTheLocalZone(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows takes no notice of TZ")
	}
	defer func(before *time.Location) { time.Local = before }(time.Local)
	t.Setenv("TZ", "JST-9")
	Apply()
	testkit.Equal(t, "the epoch", time.Unix(0, 0).Format("15:04 MST"), "09:00 JST")
}
