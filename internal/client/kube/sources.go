package kube

import (
	"cmp"
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/internal/node/plan"
)

// Sources reads Secrets and ConfigMaps for a plan, one by one, so that none is watched or cached.
// failure returns the first error that was no absence or denial; a plan made in spite of one is void.
func Sources(ctx context.Context, live client.Reader, getenv func(string) string) (_ plan.Sources, failure func() error) {
	var first error
	get := func(namespace, name string, object client.Object) plan.Found {
		err := live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object)
		switch {
		case err == nil:
			return plan.Found{Data: map[string][]byte{}}
		case apierrors.IsForbidden(err):
			return plan.Found{Denied: true}
		}
		first = cmp.Or(first, client.IgnoreNotFound(err))
		return plan.Found{}
	}
	return plan.Sources{
		Getenv: getenv,
		Secret: func(namespace, name string) plan.Found {
			var secret corev1.Secret
			found := get(namespace, name, &secret)
			maps.Copy(found.Data, secret.Data)
			return found
		},
		ConfigMap: func(namespace, name string) plan.Found {
			var configMap corev1.ConfigMap
			found := get(namespace, name, &configMap)
			maps.Copy(found.Data, configMap.BinaryData)
			for key, text := range configMap.Data {
				found.Data[key] = []byte(text)
			}
			return found
		},
	}, func() error { return first }
}
