package controllers_test

import (
	"crypto/x509"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/internal/apiserver/aggregation"
	"github.com/piloop/piloop/internal/apiserver/identity"
)

var _ = It("a replica of the controller stays trusted while others come and go, and their certificates do not pile up", func() {
	service := aggregation.APIService()
	service.Object["spec"] = map[string]any{
		"group": "subresources.piloop.dev", "version": "v1alpha1", "groupPriorityMinimum": int64(1), "versionPriority": int64(1),
		"service": map[string]any{"namespace": namespace, "name": "none"},
	}
	DeferCleanup(api.Delete, ctx, create(service))
	publishNew := func() *x509.Certificate {
		replica, err := identity.New("replica", aggregation.ServiceHost)
		Expect(err).NotTo(HaveOccurred())
		Expect(aggregation.Publish(ctx, api, replica.Leaf)).To(Succeed())
		return replica.Leaf
	}

	lasting, ended := publishNew(), publishNew()
	for range 40 {
		newest := publishNew()
		Expect(aggregation.Controllers(ctx, api)).To(ContainElements(Satisfy(lasting.Equal), Satisfy(newest.Equal)))
		Expect(aggregation.Publish(ctx, api, lasting)).To(Succeed())
	}
	Expect(aggregation.Controllers(ctx, api)).To(And(HaveLen(32), Not(ContainElement(Satisfy(ended.Equal)))))

	By("starting together with another")
	others := make(chan *x509.Certificate, 1)
	go func() {
		defer GinkgoRecover()
		defer close(others)
		others <- publishNew()
	}()
	own, other := publishNew(), <-others
	Expect(aggregation.Controllers(ctx, api)).To(ContainElements(Satisfy(own.Equal), Satisfy(other.Equal)))
})
