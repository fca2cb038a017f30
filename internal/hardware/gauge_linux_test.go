package hardware

import (
	"fmt"
	"testing"

	"gaiad/internal/testkit"
)

func TestCgroupLimits(t *testing.T) {
	const v2, v1 = "sys/fs/cgroup/", "sys/fs/cgroup/memory/"
	for want, files := range map[string][]string{
		"[]": {"proc/self/cgroup=0::/a", v2 + "a/memory.max=max", v2 + "a/memory.high=max"},
		"[{the cgroup /a 0 800 250}]": {
			"proc/self/cgroup=0::/a/b", v2 + "a/b/memory.max=max", v2 + "a/memory.max=900", v2 + "a/memory.high=800",
			v2 + "a/memory.current=700", v2 + "a/memory.stat=anon 550\nactive_file 100\ninactive_file 50",
		},
		"[{the cgroup / 0 500 130}]": { // a container has its own cgroup at the top
			"proc/self/cgroup=4:memory:/docker/1\n3:cpu:/\n0::/", v1 + "memory.limit_in_bytes=500", v1 + "memory.usage_in_bytes=400",
			v1 + "memory.stat=active_file 1\ntotal_active_file 10\ntotal_inactive_file 20",
		},
	} {
		testkit.Equal(t, files[0], fmt.Sprint(cgroupLimits(kernelFiles(files...), 1000)), want)
	}
}
