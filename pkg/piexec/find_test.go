package piexec

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("Check, while Pi is slow to print its version", func() {
	var dir string
	var e *Engine
	at := func(name string) string { return filepath.Join(dir, name) }
	install := func(script string) {
		Expect(os.WriteFile(at("new"), []byte("#!/bin/sh\ncd '"+dir+"'\n"+script), 0o700)).To(Succeed())
		Expect(os.Rename(at("new"), at("pi"))).To(Succeed())
	}
	check := func(ctx context.Context) <-chan error {
		result := make(chan error, 1)
		go func() {
			_, err := e.Check(ctx)
			result <- err
		}()
		return result
	}
	answer := func() { Expect(os.WriteFile(at("answer"), nil, 0o600)).To(Succeed()) }

	var first <-chan error
	var cancelFirst context.CancelCauseFunc
	errGaveUp := errors.New("the caller gave up")
	BeforeEach(func() {
		dir = GinkgoT().TempDir()
		e = New(Options{DataDir: dir, Environ: []string{"PATH=" + dir + ":/usr/bin:/bin"}})
		install("echo >>probes; until [ -e answer ] || [ ! -e probes ]; do sleep 0.02; done; echo 1.11.0")
		var ctx context.Context
		ctx, cancelFirst = context.WithCancelCause(context.Background())
		first = check(ctx)
		probes := at("probes")
		Eventually(probes, time.Minute).Should(BeAnExistingFile())
	})

	It("lets a caller give up by its context", func(ctx context.Context) {
		ctx, cancel := context.WithCancelCause(ctx)
		second := check(ctx)
		cancel(errGaveUp)
		Eventually(second, 10*time.Second).Should(Receive(MatchError(errGaveUp)))
		Expect(first).NotTo(Receive())
	})

	It("runs one probe for all callers, even if the first gives up", func(ctx context.Context) {
		second := check(ctx)
		cancelFirst(errGaveUp)
		Eventually(first, 10*time.Second).Should(Receive(MatchError(errGaveUp)))
		answer()
		Eventually(second, time.Minute).Should(Receive(Succeed()))
		Expect(e.Check(ctx)).To(Equal("1.11.0"))
		Expect(os.ReadFile(at("probes"))).To(HaveLen(1))
	})

	It("does not hold up the check of a Pi that has replaced it", func(ctx context.Context) {
		install("echo 1.12.0")
		Eventually(check(ctx), 10*time.Second).Should(Receive(Succeed()))
		answer()
		Eventually(first, time.Minute).Should(Receive(Succeed()))
		Expect(e.Check(ctx)).To(Equal("1.12.0"))
	})
})
