package client

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
)

// SettingsKey names the one Settings object.
var SettingsKey = client.ObjectKey{Name: v1alpha1.SettingsName}

// SetEngine records in Settings which engine new Sessions get. An empty name changes nothing.
func SetEngine(ctx context.Context, c client.Writer, name string) error {
	if name == "" {
		return nil
	}
	return patchSettings(ctx, c, mergePatch(`{"spec":{"loopEngine":{"provider":%q}}}`, name))
}

// AllowUnconfined records in Settings that agents may run on a machine that cannot confine them.
func AllowUnconfined(ctx context.Context, c client.Writer) error {
	return patchSettings(ctx, c, mergePatch(`{"spec":{"sandbox":{"allowUnconfined":true}}}`))
}

func patchSettings(ctx context.Context, c client.Writer, patch client.Patch) error {
	return c.Patch(ctx, &v1alpha1.Settings{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.SettingsName}}, patch)
}
