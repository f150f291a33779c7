package client

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// requestAnnotation identifies the request that has created an object.
const requestAnnotation = "piloop.dev/request"

// createOnce creates the object. If a request with the same key and content has created one already, that one is read in its
// place, so a request whose answer was lost can be repeated. An empty key makes every request a new one.
func (c *Client) createOnce(ctx context.Context, object client.Object, key string, content any) error {
	if key == "" {
		return c.Create(ctx, object)
	}
	request, err := json.Marshal([]any{key, content})
	if err != nil {
		return err
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(request))[:32]
	object.SetAnnotations(map[string]string{requestAnnotation: digest})
	if prefix := object.GetGenerateName(); prefix != "" {
		const maxPrefix, suffix = 54, 8 // Together they fit in a label's value.
		object.SetName(strings.TrimRight(prefix[:min(len(prefix), maxPrefix)], ".-") + "-" + digest[:suffix])
		object.SetGenerateName("")
	}

	createErr := c.Create(ctx, object)
	if !apierrors.IsAlreadyExists(createErr) {
		return createErr
	}
	object.SetAnnotations(nil)
	if err := c.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
		return err
	}
	if object.GetAnnotations()[requestAnnotation] != digest {
		return createErr
	}
	return nil
}
