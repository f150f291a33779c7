package identity_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/internal/apiserver/identity"
)

var _ = Describe("the other end", func() {
	var own, other identity.Identity
	BeforeEach(func() {
		var ownErr, otherErr error
		own, ownErr = identity.New("own", "127.0.0.1")
		other, otherErr = identity.New("other", "127.0.0.1")
		Expect(errors.Join(ownErr, otherErr)).To(Succeed())
	})
	verify := func(sources ...identity.Source) error {
		return own.Mutual(sources...).VerifyConnection(tls.ConnectionState{PeerCertificates: []*x509.Certificate{other.Leaf}})
	}
	knowing := func(known identity.Identity) identity.Source {
		return func() ([]*x509.Certificate, error) { return []*x509.Certificate{known.Leaf}, nil }
	}
	down := func() ([]*x509.Certificate, error) { return nil, errors.New("no answer") }

	It("is trusted though an earlier source is behind, or down", func() {
		Expect(verify(knowing(own), knowing(other))).To(Succeed())
		Expect(verify(down, knowing(other))).To(Succeed())
	})

	It("waits for no source after the one that knows it", func() {
		Expect(verify(knowing(other), func() ([]*x509.Certificate, error) { panic("asked") })).To(Succeed())
	})

	It("is refused if no source knows it", func() {
		Expect(verify(knowing(own), down)).To(MatchError(And(ContainSubstring("published certificate"), ContainSubstring("no answer"))))
	})
})
