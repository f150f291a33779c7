package aggregation

import (
	"context"
	"crypto/x509"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/piloop/piloop/internal/apiserver/identity"
	"github.com/piloop/piloop/internal/client/kube"
)

func newCertificate() *x509.Certificate {
	GinkgoHelper()
	replica, err := identity.New("controller", ServiceHost)
	Expect(err).NotTo(HaveOccurred())
	return replica.Leaf
}

var _ = DescribeTable("A replica that publishes its certificate again", func(ctx context.Context, newer, expectedIndex, expectedSize int) {
	api := fake.NewClientBuilder().WithRESTMapper(kube.Mapper).WithObjects(APIService()).Build()
	own := newCertificate()
	Expect(Publish(ctx, api, own)).To(Succeed())
	for range newer {
		Expect(Publish(ctx, api, newCertificate())).To(Succeed())
	}

	Expect(Publish(ctx, api, own)).To(Succeed())
	bundle, err := Controllers(ctx, api)
	Expect(err).NotTo(HaveOccurred())
	Expect(bundle).To(HaveLen(expectedSize))
	Expect(bundle[expectedIndex].Equal(own)).To(BeTrue())
},
	Entry("changes nothing while it is in the first half", 3, 3, 4),
	Entry("moves to the front from the second half", bundleSize/2, 0, bundleSize/2+1),
	Entry("returns after it was dropped", bundleSize, 0, bundleSize))
