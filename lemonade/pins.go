package lemonade

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"strings"

	"gaiad/internal/fault"
)

// pin is a release whose archives have known SHA-256 digests.
type pin struct {
	version                                 string
	windows, linuxX64, linuxARM64, macARM64 string
}

// pins has the release to install first. Moving on to a newer one is one more row at the top.
var pins = []pin{
	{
		version:    "2026.44.1",
		windows:    "7ff6c5d6ab612c33690411a7e53d6d0dd62eb515a073375c35015b0778a5a344",
		linuxX64:   "16f156a7f44a32b20936e76019b24dbccc7b82e60a3acea12e8614da8bca8e90",
		linuxARM64: "b458a1cfbcfa3f382c5cacc90486c216a5f100f56d5266912eaea141aa9be7ae",
		macARM64:   "204e436477c6391f503baf245828251eb0007e91a204e7196fd87887df385017",
	},
	{
		version:    "2026.40.0",
		windows:    "30acbcc8beea565f0ea69ea92b229c45c7e7c756a6b35573c45840765c599e8f",
		linuxX64:   "7b7ff14dfe9aea312f5d88281e6499d98fa52ad09f0272dd7ef32e6b6ada3537",
		linuxARM64: "6ab4a80e51e80f8410b1b31aa7665717e0f78926d57ff55e2bf83995d19dbb32",
		macARM64:   "5301b1004e95454b4b4b2a0b09206764c52d387fe6fcd6ac5340bffe55779151",
	},
	{
		version:    "11.8.1",
		windows:    "9f76aeacec1ec9e3fce2460929229c02ae637bcdf73e70467b6a1aedc8739921",
		linuxX64:   "ed7809b66e325ee99c9fe3e241cfec7c6fc4b43ae794dcb70fc3627bfa3e4865",
		linuxARM64: "0bbd7435a0a6a7d876de4a92f00118802775d2b5c268570acd55651c836a07f5",
		macARM64:   "472aa96b290ddb3b4950b028151020aac1f838e59f32b347cfa0a15e2b573cb5",
	},
}

const (
	releasesURL  = "https://github.com/lemonade-sdk/lemonade/releases/download"
	thisPlatform = runtime.GOOS + "/" + runtime.GOARCH
)

// asset returns the end of the archive's name and its digest. A platform with no build has neither.
func (p pin) asset(platform string) (suffix, digest string) {
	switch platform {
	case "windows/amd64":
		return "windows-x64.zip", p.windows
	case "linux/amd64":
		return "ubuntu-x64.tar.gz", p.linuxX64
	case "linux/arm64":
		return "ubuntu-arm64.tar.gz", p.linuxARM64
	case "darwin/arm64":
		return "macos-arm64.tar.gz", p.macARM64
	}
	return "", ""
}

func pinnedDigest(release, platform string) string {
	for _, pin := range pins {
		if _, digest := pin.asset(platform); pin.version == release {
			return digest
		}
	}
	return ""
}

// pinnedRelease is the release whose archive for the platform has digest, or "".
func pinnedRelease(digest, platform string) string {
	for _, pin := range pins {
		if pinnedDigest(pin.version, platform) == digest {
			return pin.version
		}
	}
	return ""
}

func assetURL(release, platform string) (string, error) {
	suffix, _ := pin{}.asset(platform)
	if suffix == "" {
		return "", fault.Errorf("Lemonade has no build for %s, only for Windows on x64, Linux on x64 and arm64, and macOS on arm64", platform).
			Fix("use a server on another machine with `gaiad init --lemonade-url URL`")
	}
	base := cmp.Or(strings.TrimRight(strings.TrimSpace(os.Getenv("GAIA_LEMONADE_RELEASE_URL")), "/"), releasesURL)
	return fmt.Sprintf("%s/v%s/%s", base, release, assetName(release, platform)), nil
}

func assetName(release, platform string) string {
	suffix, _ := pin{}.asset(platform)
	return "lemonade-embeddable-" + release + "-" + suffix
}
