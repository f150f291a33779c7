// Package identity lets piloop's processes authenticate each other with no certificate authority and no stored key.
// Each process makes a certificate as it starts, and publishes it in an object that only it may write.
package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// The key ends with its process, so the dates need only be wide enough for any clock.
const (
	backdating = 24 * time.Hour
	lifetime   = 10 * 365 * 24 * time.Hour
)

// Identity is a self-signed certificate, for a server and a client alike, and its key.
type Identity struct{ tls.Certificate }

// New returns an Identity for a host's name or address.
func New(name, host string) (Identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Identity{}, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-backdating), NotAfter: time.Now().Add(lifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return Identity{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return Identity{}, err
	}
	return Identity{tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}}, nil
}

// PEM encodes the certificate and the key.
func (i Identity) PEM() (certificate, key []byte, err error) {
	certificate, err = cert.EncodeCertificates(i.Leaf)
	if err != nil {
		return nil, nil, err
	}
	key, err = keyutil.MarshalPrivateKeyToPEM(i.PrivateKey)
	return certificate, key, err
}

// Source returns certificates to trust.
type Source func() ([]*x509.Certificate, error)

// Mutual returns the TLS configuration of either end. The other end must have the key of a certificate
// that one of the sources returns. The sources are asked in order, until one has the certificate.
func (i Identity) Mutual(sources ...Source) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{i.Certificate}, ClientAuth: tls.RequireAnyClientCert,
		InsecureSkipVerify: true, // VerifyConnection takes the place of a chain of authorities.
		VerifyConnection: func(state tls.ConnectionState) error {
			refusal := errors.New("the other end does not have a published certificate")
			for _, source := range sources {
				known, err := source()
				if err == nil && slices.ContainsFunc(known, state.PeerCertificates[0].Equal) {
					return nil
				}
				refusal = errors.Join(refusal, err)
			}
			return refusal
		},
	}
}
