package lemonade

import (
	"testing"

	"gaiad/internal/download"
	"gaiad/internal/testkit"
	"gaiad/internal/version"
)

func TestEveryPinCoversEveryPlatformNewestFirst(t *testing.T) {
	t.Setenv("GAIA_LEMONADE_RELEASE_URL", "")
	for platform, suffix := range map[string]string{
		"windows/amd64": "windows-x64.zip", "linux/amd64": "ubuntu-x64.tar.gz", "linux/arm64": "ubuntu-arm64.tar.gz", "darwin/arm64": "macos-arm64.tar.gz",
	} {
		address, err := assetURL("1.2.3", platform)
		testkit.Check(t, err)
		testkit.Equal(t, "the URL", address, "https://github.com/lemonade-sdk/lemonade/releases/download/v1.2.3/lemonade-embeddable-1.2.3-"+suffix)
		for i, pin := range pins {
			digest := pinnedDigest(pin.version, platform)
			testkit.Equal(t, "a whole digest", download.ValidDigest(digest), true)
			testkit.Equal(t, "the digest's release", pinnedRelease(digest, platform), pin.version)
			testkit.Equal(t, "in order", i == 0 || version.Compare(pins[i-1].version, pin.version) > 0, true)
		}
	}
	_, err := assetURL("1.2.3", "darwin/amd64")
	testkit.ErrorContains(t, err, "no build for darwin/amd64", "--lemonade-url")
}
