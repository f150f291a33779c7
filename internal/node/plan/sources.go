package plan

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/pkg/engine"
)

// Sources are where a plan's values come from.
type Sources struct {
	Getenv models.Getenv
	// Secret and ConfigMap return the data of one object, or the API's error.
	Secret    func(key client.ObjectKey) (map[string][]byte, error)
	ConfigMap func(key client.ObjectKey) (map[string][]byte, error)
	// Endpoint returns what a model's endpoint says of the model, and whether that is good enough to go on with.
	Endpoint func(engine.Model) (_ models.EndpointInfo, goodEnough bool)
}

// FromAPI returns Sources that read Secrets and ConfigMaps one by one, so that none is watched or cached.
func FromAPI(ctx context.Context, live client.Reader) Sources {
	return Sources{
		Secret: func(key client.ObjectKey) (map[string][]byte, error) {
			var secret corev1.Secret
			if err := live.Get(ctx, key, &secret); err != nil {
				return nil, err
			}
			return secret.Data, nil
		},
		ConfigMap: func(key client.ObjectKey) (map[string][]byte, error) {
			var configMap corev1.ConfigMap
			if err := live.Get(ctx, key, &configMap); err != nil {
				return nil, err
			}
			data := map[string][]byte{}
			maps.Copy(data, configMap.BinaryData)
			for name, text := range configMap.Data {
				data[name] = []byte(text)
			}
			return data, nil
		},
	}
}
