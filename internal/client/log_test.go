package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
)

// clientOf returns a client for a server that answers each request with the next handler.
func clientOf(handlers ...http.HandlerFunc) *piloopclient.Client {
	GinkgoHelper()
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer GinkgoRecover()
		handlers[requests.Add(1)-1](w, r)
	}))
	DeferCleanup(server.Close)
	c, err := piloopclient.New(&rest.Config{Host: server.URL})
	Expect(err).NotTo(HaveOccurred())
	return c
}

func event(seq int) string { return fmt.Sprintf("id: %d\nevent: agent.message\ndata: {}\n\n", seq) }

func streamAfter(after, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		Expect(r.URL.Query().Get("after")).To(Equal(after))
		fmt.Fprint(w, body)
	}
}

func failure(code int, details string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		fmt.Fprintf(w, `{"kind":"Status","apiVersion":"v1","status":"Failure","code":%d,"details":{%s}}`, code, details)
	}
}

var _ = Describe("Follow", func() {
	follow := func(ctx context.Context, handlers ...http.HandlerFunc) ([]int64, error) {
		var seen []int64
		for record, err := range clientOf(handlers...).Follow(ctx, piloopclient.Query{Session: demoKey}) {
			if err != nil {
				return nil, err
			}
			seen = append(seen, record.Seq)
			if record.Seq == 2 {
				break
			}
		}
		return seen, nil
	}

	DescribeTable("yields each event once", func(ctx context.Context, handlers ...http.HandlerFunc) {
		Expect(follow(ctx, handlers...)).To(Equal([]int64{1, 2}))
	},
		Entry("if the stream breaks within an event", streamAfter("0", event(1)+"id: 2\ndata: {}\n"), streamAfter("1", event(2))),
		Entry("if the server is away", failure(http.StatusServiceUnavailable, ""), streamAfter("0", event(1)+event(2))),
		Entry("if the server is still starting", failure(http.StatusNotFound, ""), streamAfter("0", event(1)+event(2))))

	It("gives up when the Session is gone", func(ctx context.Context) {
		gone := failure(http.StatusNotFound, `"name":"demo"`)
		Expect(follow(ctx, streamAfter("0", event(1)), gone)).Error().To(MatchError(apierrors.IsNotFound, "IsNotFound"))
	})

	It("gives up when it is not allowed", func(ctx context.Context) {
		Expect(follow(ctx, failure(http.StatusForbidden, ""))).Error().To(MatchError(apierrors.IsForbidden, "IsForbidden"))
	})
})

var _ = It("deletes a new Session if its upload fails", func(ctx context.Context) {
	session := &v1alpha1.Session{ObjectMeta: demo}
	c := clientOf(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	c.WithWatch = newFakeClient(session)

	err := c.Upload(ctx, session, "app", func(io.Writer) error { return errors.New("git has failed") })
	Expect(err).To(MatchError(ContainSubstring("git has failed")))
	Expect(c.Get(ctx, demoKey, session)).To(MatchError(apierrors.IsNotFound, "IsNotFound"))
})
