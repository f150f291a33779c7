package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/pkg/engine"
)

var (
	variableName  = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$`)
	endpointStart = regexp.MustCompile(`^(https?://|\$\{)`)
)

// Flags are the command-line flags that choose a model. Each may be empty.
type Flags struct {
	Model, BaseURL, API, KeyVariable string
	ContextWindow                    int64
}

// Validate finds mistakes before a server is started for them.
func (f Flags) Validate() error {
	switch {
	case f.KeyVariable != "" && !variableName.MatchString(f.KeyVariable):
		return errors.New("--api-key-env takes the upper-case name of an environment variable, such as MODEL_KEY, and not the key")
	case f.API != "" && !slices.Contains(engine.APIs, f.API):
		return fmt.Errorf("--api must be one of %s", strings.Join(engine.APIs, ", "))
	case f.BaseURL != "" && !endpointStart.MatchString(f.BaseURL):
		return errors.New("--base-url must start with http:// or https://, as in http://localhost:11434/v1")
	case f.BaseURL != "" && f.Model == "":
		return errors.New("--base-url needs --model, to say which of the endpoint's models to use")
	case f.ContextWindow != 0 && f.ContextWindow < MinContextWindow:
		return fmt.Errorf("--context-window is in tokens, and must be at least %d", MinContextWindow)
	}
	return nil
}

// CutLevel takes the thinking level off a model of the catalogue that is spelled as in provider/id:high.
// Any other name stays whole, since a colon is part of many ids.
func (f *Flags) CutLevel() string {
	at := strings.LastIndex(f.Model, ":")
	if at < 0 || f.BaseURL != "" || !slices.Contains(engine.ThinkingLevels, f.Model[at+1:]) {
		return ""
	}
	name := f.Model[:at]
	named, id := splitProvider(name)
	if named.model(id) == nil && !IsFamily(name) && providerWith(name) == nil {
		return ""
	}
	level := f.Model[at+1:]
	f.Model = name
	return level
}

// withUnusedName renames a model that would replace a different entry, which other Sessions may use.
func withUnusedName(spec v1alpha1.SettingsSpec, model v1alpha1.Model) v1alpha1.Model {
	name := model.Name
	for n := 2; spec.Model(model.Name) != nil && !equality.Semantic.DeepEqual(*spec.Model(model.Name), model); n++ {
		model.Name = fmt.Sprint(name, "-", n)
		model.ID = cmp.Or(model.ID, name)
	}
	return model
}

// Save makes sure that Settings exist and hold the model that the flags ask for. It returns the
// Settings and that model's name. Only a model that becomes the default may replace an entry.
func (f Flags) Save(ctx context.Context, c client.Client, getenv Getenv, asDefault bool) (*v1alpha1.Settings, string, error) {
	var settings *v1alpha1.Settings
	var name string
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err := retry.OnError(retry.DefaultRetry, lostRace, func() error {
		settings = &v1alpha1.Settings{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.SettingsName}}
		_, err := controllerutil.CreateOrUpdate(ctx, c, settings, func() error {
			var err error
			name, err = f.addTo(&settings.Spec, getenv, asDefault)
			return err
		})
		return err
	})
	return settings, name, err
}

// addTo returns the name of the entry that it has added, changed or found.
func (f Flags) addTo(spec *v1alpha1.SettingsSpec, getenv Getenv, asDefault bool) (string, error) {
	model, err := f.Choose(*spec, getenv)
	if err != nil {
		return "", err
	}
	if !asDefault {
		model = withUnusedName(*spec, model)
	}
	if existing := spec.Model(model.Name); existing != nil {
		*existing = model
	} else {
		spec.Models = append(spec.Models, model)
	}
	if asDefault && spec.Model("").Name != model.Name {
		spec.DefaultModel = model.Name
	}
	return model.Name, nil
}
