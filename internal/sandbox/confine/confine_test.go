package confine

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("granting paths", func() {
	var top string
	at := func(path string) string { return filepath.Join(top, path) }
	plant := func(paths ...string) {
		for _, path := range paths {
			Expect(os.MkdirAll(filepath.Dir(at(path)), 0o700)).To(Succeed())
			Expect(os.WriteFile(at(path), nil, 0o700)).To(Succeed())
		}
	}
	BeforeEach(func() { top = resolveAll([]string{GinkgoT().TempDir()})[0] })

	It("leaves out an excluded path, and any link into it", func() {
		plant("a", "state/other", "state/data/kubeconfig")
		Expect(os.Symlink(at("state/data"), at("link"))).To(Succeed())
		excluded := []string{at("state/data")}
		roots := []string{top, at("link"), at("link/kubeconfig"), "relative"}
		Expect(excluding(roots, excluded, excluded)).To(Equal([]string{at("a"), at("state/other")}))
	})

	It("grants a toolchain on PATH whole, but neither a project nor a home that merely has a bin", func() {
		plant("go/bin/go", "go/pkg/tool/x", "project/bin/x", "bin/x", "pyvenv.cfg", ".local/bin/x",
			".local/lib/pkgconfig/x", "npm/node_modules/pi/cli.js", "notes/script")
		Expect(os.Symlink(at("npm/node_modules/pi/cli.js"), at("bin/pi"))).To(Succeed())
		Expect(os.Symlink(at("notes/script"), at("bin/script"))).To(Succeed())
		Expect(resolveAll(findToolchains([]string{at("go/bin"), at("project/bin"), at("bin"), at(".local/bin")}, []string{"HOME=" + top}))).
			To(ConsistOf(at("go"), at("project/bin"), at("bin"), at(".local/bin"), at("npm/node_modules"), at("notes/script")))
	})

	It("allows a host path only under a root, and never in the data directory", func() {
		plant("root/ok", "root/data/kubeconfig", "rooted/no")
		host := NewHost(nil, at("root/data"))
		for path, want := range map[string]bool{
			"root/ok": true, "root/data/kubeconfig": false, "rooted/no": false, "root/../rooted/no": false, "root/missing": false,
		} {
			_, allowed := host.HostPath(top+"/"+path, []string{at("root")})
			Expect(allowed).To(Equal(want), path)
		}
	})
})
