package relay

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// The relay edits JSON as text, which keeps the order of fields and the spelling of numbers.
// The paths are the relay's own and always valid, so these functions return no errors.

type object = map[string]any

func encode(value any) []byte {
	document, _ := json.Marshal(value) // The relay builds only plain data.
	return document
}

func set(document, path string, value any) string {
	edited, _ := sjson.Set(document, path, value)
	return edited
}

func setRaw(document, path, raw string) string {
	edited, _ := sjson.SetRaw(document, path, raw)
	return edited
}

func remove(document, path string) string {
	edited, _ := sjson.Delete(document, path)
	return edited
}

func list(items []string) string { return "[" + strings.Join(items, ",") + "]" }

// editEach replaces each item of the list at a path by the result of edit. An empty result drops the item.
func editEach(document, path string, edit func(item gjson.Result) string) string {
	found := gjson.Get(document, path)
	if !found.IsArray() {
		return document
	}
	var items []string
	changed := false
	for _, item := range found.Array() {
		edited := edit(item)
		if edited != item.Raw {
			changed = true
		}
		if edited != "" {
			items = append(items, edited)
		}
	}
	if !changed {
		return document
	}
	return setRaw(document, path, list(items))
}

// editLists is editEach for the lists at several paths.
func editLists(document string, edit func(item gjson.Result) string, paths ...string) string {
	for _, path := range paths {
		document = editEach(document, path, edit)
	}
	return document
}

// dropEach drops the unwanted items of the list at a path.
func dropEach(document, path string, unwanted func(item gjson.Result) bool) string {
	return editEach(document, path, func(item gjson.Result) string {
		if unwanted(item) {
			return ""
		}
		return item.Raw
	})
}
