package embedded

import (
	"context"
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/config/crd"
)

const (
	startTimeout  = 2 * time.Minute
	retryInterval = 5 * time.Millisecond
)

// install waits for the server, and gives it its namespaces and this version's CRDs.
func install(ctx context.Context, config *rest.Config) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	extensions := clientset.NewForConfigOrDie(config)
	core := corev1client.NewForConfigOrDie(config)
	if err := retry(ctx, func() error { return core.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() }); err != nil {
		return err
	}
	for _, name := range ownNamespaces {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if _, err := core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}

	files, err := fs.Glob(crd.Files, "*")
	if err != nil {
		return err
	}
	var group errgroup.Group
	for _, file := range files {
		group.Go(func() error { return installCRD(ctx, extensions, file) })
	}
	return group.Wait()
}

func installCRD(ctx context.Context, extensions clientset.Interface, file string) error {
	manifest, err := crd.Files.ReadFile(file)
	if err != nil {
		return err
	}
	var wanted extensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(manifest, &wanted); err != nil {
		return err
	}
	crds := extensions.ApiextensionsV1().CustomResourceDefinitions()
	options := metav1.PatchOptions{FieldManager: "piloop", Force: new(true)}
	if _, err := crds.Patch(ctx, wanted.Name, types.ApplyPatchType, manifest, options); err != nil {
		return err
	}
	err = retry(ctx, func() error {
		current, err := crds.Get(ctx, wanted.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if !apihelpers.IsCRDConditionTrue(current, extensionsv1.Established) {
			return fmt.Errorf("%s is not established", wanted.Name)
		}
		return nil
	})
	if err != nil {
		return err
	}

	// A kind's watch cache starts with its first request, and sends clients away for a second until it is full.
	return retry(ctx, func() error {
		return extensions.Discovery().RESTClient().Get().
			AbsPath("/apis", v1alpha1.GroupVersion.String(), wanted.Spec.Names.Plural).
			Param("resourceVersion", "0").
			Param("fieldSelector", "metadata.name=none").
			MaxRetries(0).Do(ctx).Error()
	})
}

// retry repeats try until it succeeds. If the context ends first, it returns the last error.
func retry(ctx context.Context, try func() error) error {
	var last error
	_ = wait.PollUntilContextCancel(ctx, retryInterval, true, func(context.Context) (bool, error) {
		last = try()
		return last == nil, nil
	})
	return last
}

// piloopGroup is the entry in the old form of discovery, where the library does not list CRDs.
func piloopGroup() metav1.APIGroup {
	version := metav1.GroupVersionForDiscovery{GroupVersion: v1alpha1.GroupVersion.String(), Version: v1alpha1.GroupVersion.Version}
	return metav1.APIGroup{
		Name:             v1alpha1.GroupVersion.Group,
		Versions:         []metav1.GroupVersionForDiscovery{version},
		PreferredVersion: version,
	}
}
