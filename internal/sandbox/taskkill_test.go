package sandbox

import (
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = It("runs the system's own taskkill, on the whole tree", func() {
	Expect(taskkillCommand("Windows", 42)).
		To(Equal([]string{filepath.Join("Windows", "System32", "taskkill.exe"), "/PID", "42", "/T", "/F"}))
})
