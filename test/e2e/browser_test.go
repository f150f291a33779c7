package e2e

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/test/rig"
)

// dashboard starts one, and returns its link.
func dashboard(host *rig.Host, args ...string) string {
	GinkgoHelper()
	running, link, err := host.Dashboard(args...)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(running.Stop)
	return link
}

// tab is a page in a real browser.
type tab struct {
	ctx context.Context

	mu     sync.Mutex
	faults []string
}

// browse fails the spec if the page's script throws, or its content security policy refuses anything.
func browse(url string) *tab {
	GinkgoHelper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(rig.Chromium()),
		chromedp.WindowSize(1280, 900), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.WSURLReadTimeout(time.Minute))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	browser, quit := chromedp.NewExecAllocator(ctx, options...)
	page, leave := chromedp.NewContext(browser)
	t := &tab{ctx: page}
	DeferCleanup(func() {
		leave()
		quit()
		t.mu.Lock()
		defer t.mu.Unlock()
		Expect(t.faults).To(BeEmpty())
	})
	Expect(chromedp.Do(page)).To(Succeed())
	messages := chromedp.Console(page)
	go func() {
		for message, err := range messages {
			if err == nil && (message.IsException() || message.Source == "security") {
				t.mu.Lock()
				t.faults = append(t.faults, message.Text)
				t.mu.Unlock()
			}
		}
	}()
	t.visit(url)
	return t
}

func (t *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	GinkgoHelper()
	bounded, cancel := context.WithTimeout(t.ctx, time.Minute)
	defer cancel()
	Expect(chromedp.Do(bounded, steps...)).To(Succeed())
}

func (t *tab) visit(url string) {
	GinkgoHelper()
	t.do(chromedp.Navigate(url))
	Eventually(t.text("#connection")).Should(Equal("Live"))
}

// value is for Eventually.
func (t *tab) value(expression string) func() (any, error) {
	return func() (any, error) { return chromedp.Run(t.ctx, chromedp.Evaluate[any](expression)) }
}

// text is what a user can see in the elements.
func (t *tab) text(selector string) func() (any, error) {
	return t.value(
		fmt.Sprintf(`[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).map((e) => e.innerText).join("\n")`, selector))
}

func (t *tab) count(selector string) func() (any, error) {
	return t.value(fmt.Sprintf(`document.querySelectorAll(%q).length`, selector))
}

// press uses the keyboard, as the control's user could.
func (t *tab) press(selector string) {
	GinkgoHelper()
	t.typeInto(selector, "\r")
}

func (t *tab) typeInto(selector, keys string) {
	GinkgoHelper()
	const focus = `{
		const e = document.querySelector(%q);
		e?.focus();
		const takesInput = performance.getEntriesByType("paint").length > 0;
		takesInput && e === document.activeElement && !document.querySelector("body:has([data-live]) #connection:not(.live)")
	}`
	Eventually(t.value(fmt.Sprintf(focus, selector))).Should(BeTrue(), selector)
	t.do(chromedp.KeyEvent(keys))
}

// point is a place in the window.
type point struct{ X, Y float64 }

// centreOf waits for the element.
func (t *tab) centreOf(selector string) (centre point) {
	GinkgoHelper()
	const measure = `{ const r = document.querySelector(%q).getBoundingClientRect(); ({X: r.x + r.width / 2, Y: r.y + r.height / 2}) }`
	Eventually(func() (err error) {
		centre, err = chromedp.Run(t.ctx, chromedp.Evaluate[point](fmt.Sprintf(measure, selector)))
		return err
	}).Should(Succeed())
	return centre
}

// mouse presses or releases the left button.
func (t *tab) mouse(action input.DispatchMouseEventType, at point) {
	GinkgoHelper()
	t.do(chromedp.MouseEvent(action, at.X, at.Y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
}

// script runs statements in the page.
func (t *tab) script(statements string) {
	GinkgoHelper()
	Expect(t.value("{" + statements + "; true}")()).To(BeTrue())
}
