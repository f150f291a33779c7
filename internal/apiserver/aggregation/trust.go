package aggregation

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/client/kube"
)

// ServiceHost is the name under which the API server knows the controller.
const ServiceHost = "piloop-controller." + v1alpha1.SystemNamespace + ".svc"

// bundleSize bounds the APIService's caBundle, which has the certificates of the controller's replicas,
// newest first. Nothing shows which replicas have ended, so each running replica keeps its certificate
// in the first half, and the others are dropped from the end.
const bundleSize = 32

// APIService returns the APIService that leads to the controller, with only its kind and name set.
func APIService() *unstructured.Unstructured {
	service := &unstructured.Unstructured{}
	service.SetGroupVersionKind(kube.APIServiceKind)
	service.SetName(v1alpha1.SubresourcesGroupVersion.Version + "." + v1alpha1.SubresourcesGroupVersion.Group)
	return service
}

// Controllers returns the certificates that the API server and the nodes accept as a controller's.
func Controllers(ctx context.Context, api client.Reader) ([]*x509.Certificate, error) {
	service := APIService()
	if err := api.Get(ctx, client.ObjectKeyFromObject(service), service); err != nil {
		return nil, err
	}
	return bundleOf(service), nil
}

// bundleOf treats a bundle that cannot be read as empty, so that nobody is trusted.
func bundleOf(service *unstructured.Unstructured) []*x509.Certificate {
	encoded, _, _ := unstructured.NestedString(service.Object, "spec", "caBundle")
	pem, _ := base64.StdEncoding.DecodeString(encoded)
	bundle, _ := cert.ParseCertsPEM(pem)
	return bundle
}

// Publish makes sure that the certificate is among the Controllers.
func Publish(ctx context.Context, api client.Client, own *x509.Certificate) error {
	// Other replicas write there too, and the API server does after each change.
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error { return publishOnce(ctx, api, own) })
}

func publishOnce(ctx context.Context, api client.Client, own *x509.Certificate) error {
	service := APIService()
	if err := api.Get(ctx, client.ObjectKeyFromObject(service), service); err != nil {
		return err
	}
	bundle := bundleOf(service)
	index := slices.IndexFunc(bundle, own.Equal)
	if index >= 0 && index < bundleSize/2 {
		return nil
	}
	bundle = slices.Insert(slices.DeleteFunc(bundle, own.Equal), 0, own)
	pem, err := cert.EncodeCertificates(bundle[:min(len(bundle), bundleSize)]...)
	if err != nil {
		return err
	}
	before := service.DeepCopy()
	if err := unstructured.SetNestedField(service.Object, base64.StdEncoding.EncodeToString(pem), "spec", "caBundle"); err != nil {
		return err
	}
	return api.Patch(ctx, service, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}
