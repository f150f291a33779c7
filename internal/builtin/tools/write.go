package tools

import (
	"context"
	"fmt"
)

const writeSchema = `{"type":"object","required":["path","content"],"properties":{"path":{"type":"string"},"content":{"type":"string"}}}`

func (f files) write() Tool {
	type arguments struct{ Path, Content string }
	const description = "Create a file, with its directories, or replace all of one. Use edit to change a part."
	return define("write", description, writeSchema, func(a arguments) (Action, error) {
		return f.textAction(a.Path, f.writable, func(_ context.Context, p rootedPath) (string, error) {
			if err := p.replace(a.Content); err != nil {
				return "", err
			}
			return fmt.Sprintf("Wrote %d bytes to %s.", len(a.Content), a.Path), nil
		}), nil
	})
}
