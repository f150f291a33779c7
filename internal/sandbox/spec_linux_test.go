package sandbox

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/sandbox/confine"
)

func shell(dir, script string) Command {
	return Command{Path: "/bin/sh", Args: []string{"-c", script}, Dir: dir}
}

var _ = Describe("a Spec", func() {
	var dir string
	var environ []string
	var host confine.Host
	BeforeEach(func() {
		dir = GinkgoT().TempDir()
		environ = []string{"PATH=/usr/bin:/bin", "TOKEN=dummy"}
		host = confine.NewHost(environ, filepath.Join(dir, "data"))
		Expect(os.WriteFile(filepath.Join(dir, "file"), []byte("content"), 0o600)).To(Succeed())
	})
	run := func(spec Spec, script string) (string, error) {
		var output strings.Builder
		spec.Mark = rand.Text()
		err := Run(context.Background(), spec, shell(dir, script), RunOptions{Stdout: &output, StopTimeout: time.Minute})
		return output.String(), err
	}
	const access = "cat file; echo >new && printf ' written'; true"

	It("starts nothing if it is the zero value", func() {
		_, err := run(Spec{}, "echo >new")
		Expect(problem.Is(err, reason.ConfinementUnavailable)).To(BeTrue(), "%v", err)
		Expect(filepath.Join(dir, "new")).NotTo(BeAnExistingFile())
	})

	It("allows only the paths that it names", func() {
		Expect(run(Spec{Host: host}, access)).To(BeEmpty())
		Expect(run(Spec{Host: host, Own: confine.Paths{Read: []string{dir}}}, access)).To(Equal("content"))
		Expect(run(Spec{Host: host, Own: confine.Paths{Write: []string{dir}}}, access)).To(Equal("content written"))
	})

	It("runs unconfined only if it says so", func() {
		Expect(run(Spec{Host: host, Confinement: BestEffort}, access)).To(BeEmpty())
		Expect(run(Spec{Host: host, Confinement: Unconfined}, access)).To(Equal("content written"))
	})

	It("runs on a host without Landlock only as a best effort", func() {
		old := confine.NewHost(append(environ, confine.ABIVariable+"=0"), dir)
		Expect(run(Spec{Host: old}, access)).Error().To(MatchError(ContainSubstring(reason.ConfinementUnavailable)))
		Expect(run(Spec{Host: old, Confinement: BestEffort}, access)).To(Equal("content written"))
	})

	It("passes on its own variables, and only the harmless ones of the host", func() {
		spec := Spec{Host: host}.WithEnv("A=1", "A=2")
		Expect(run(spec, `printf %s "$PATH $A $TOKEN"`)).To(Equal("/usr/bin:/bin 2 "))
	})

	It("makes Run return a typed exit", func() {
		_, err := run(Spec{Host: host}, "exit 3")
		Expect(err).To(MatchError(&ExitError{Exit{Code: 3}}))
	})

	DescribeTable("has another digest after a change to", func(change func(*Spec)) {
		spec := Spec{Host: host, Own: confine.Paths{Read: []string{filepath.Join(dir, "file")}}}
		before := spec.Digest()
		change(&spec)
		Expect(spec.Digest()).NotTo(Equal(before))
	},
		Entry("its confinement", func(s *Spec) { s.Confinement = BestEffort }),
		Entry("its host", func(s *Spec) { s.Host = confine.NewHost(environ, "/other") }),
		Entry("its rights", func(s *Spec) { s.Own = confine.Paths{Write: s.Own.Read} }),
		Entry("its granted paths", func(s *Spec) { s.Granted.Read = []string{"/missing"} }),
		Entry("its variables", func(s *Spec) { s.Env = []string{"A=1"} }),
		Entry("the file at one of its paths", func(s *Spec) {
			Expect(os.WriteFile(filepath.Join(dir, "other"), nil, 0o600)).To(Succeed())
			Expect(os.Rename(filepath.Join(dir, "other"), s.Own.Read[0])).To(Succeed())
		}),
	)

	It("has the same digest with another mark", func() {
		Expect(Spec{Host: host, Mark: "a"}.Digest()).To(Equal(Spec{Host: host, Mark: "b"}.Digest()))
	})

	It("is plain data, so that the digest covers every field", func() {
		var check func(reflect.Type)
		check = func(t reflect.Type) {
			switch t.Kind() {
			case reflect.Struct:
				for i := range t.NumField() {
					check(t.Field(i).Type)
				}
			case reflect.Slice, reflect.Map:
				check(t.Elem())
			default:
				Expect(t.Kind()).NotTo(BeElementOf(reflect.Pointer, reflect.Func, reflect.Chan, reflect.Interface), t.String())
			}
		}
		check(reflect.TypeFor[Spec]())
	})
})
